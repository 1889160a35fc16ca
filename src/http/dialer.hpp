#pragma once

#include <memory>
#include <optional>

#include "http/tls.hpp"
#include "http/url.hpp"
#include "runtime/semaphore.hpp"

namespace muster::http {

struct Connection {
  std::unique_ptr<ByteStream> stream;
  /// The socket underneath `stream`. The stream owns it.
  int socket = -1;
};

/// Opens connections to one server, for every kind of request. It goes through an HTTP, HTTPS or SOCKS5 proxy if one is
/// given, and adds TLS if the server's URL is `https`.
class Dialer {
 public:
  Dialer(Url server, const TlsOptions& tls, std::optional<Url> proxy);

  Task<Connection> dial();
  void set_tls(const TlsOptions& tls);
  [[nodiscard]] const Url& server() const noexcept { return server_; }

 private:
  Task<Connection> connect();

  Url server_;
  std::optional<Url> proxy_;
  std::optional<TlsContext> tls_;
  std::optional<TlsContext> proxy_tls_;
  Semaphore handshakes_{32};
};

}  // namespace muster::http
