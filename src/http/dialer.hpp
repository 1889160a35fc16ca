#pragma once

#include <memory>
#include <optional>

#include "http/tls.hpp"
#include "http/url.hpp"
#include "runtime/semaphore.hpp"

namespace muster::http {

struct Connection {
  std::unique_ptr<ByteStream> stream;
  /// The socket at the bottom of `stream`, which owns it.
  int socket = -1;
};

/// Opens connections to one server, for every kind of request: through an HTTP, HTTPS or SOCKS5 proxy if there is
/// one, and then TLS if the URL says so.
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
