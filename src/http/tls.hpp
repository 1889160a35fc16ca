#pragma once

#include <memory>
#include <string>

#include "runtime/stream.hpp"

struct ssl_ctx_st;

namespace muster::http {

/// Certificates and the key are PEM text.
struct TlsOptions {
  /// Certificates to trust instead of the system's roots. The server's own certificate can be one of them.
  std::string authorities;
  bool insecure = false;
  /// The name to send to the server and to verify, instead of the host's name.
  std::string server_name;
  std::string certificate;
  std::string key;
  /// Whether `certificate` and `key` identify a server, rather than a client.
  bool as_server = false;
};

class TlsContext {
 public:
  /// Throws `Rejected` for certificates or a key that cannot be used.
  explicit TlsContext(const TlsOptions& options);

  /// Performs the client's handshake over `lower`. Throws `Rejected` if the server's certificate is not trusted for
  /// `host`.
  [[nodiscard]] Task<std::unique_ptr<ByteStream>> secure(std::unique_ptr<ByteStream> lower, std::string host) const;

  /// Performs the server's handshake over `lower`.
  [[nodiscard]] Task<std::unique_ptr<ByteStream>> accept(std::unique_ptr<ByteStream> lower) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
  std::string server_name_;
};

}  // namespace muster::http
