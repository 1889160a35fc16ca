#pragma once

#include <memory>
#include <string>

#include "runtime/stream.hpp"

struct ssl_ctx_st;

namespace muster::http {

/// Certificates and the key are PEM text.
struct TlsOptions {
  /// Trusted instead of the system's roots. A server's own certificate will do.
  std::string authorities;
  bool insecure = false;
  /// The name to ask for and verify, instead of the host's.
  std::string server_name;
  std::string certificate;
  std::string key;
  /// The certificate and key are a server's own.
  bool as_server = false;
};

class TlsContext {
 public:
  /// Throws `Rejected` for certificates or a key that cannot be used.
  explicit TlsContext(const TlsOptions& options);

  /// Shakes hands over `lower`. Throws `Rejected` if the server's certificate is not trusted for `host`.
  [[nodiscard]] Task<std::unique_ptr<ByteStream>> secure(std::unique_ptr<ByteStream> lower, std::string host) const;

  /// The same as the server.
  [[nodiscard]] Task<std::unique_ptr<ByteStream>> accept(std::unique_ptr<ByteStream> lower) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
  std::string server_name_;
};

}  // namespace muster::http
