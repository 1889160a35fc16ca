#pragma once

#include <memory>
#include <vector>

#include "http/dialer.hpp"
#include "http/reader.hpp"

namespace muster::http {

class Client;

/// A reply whose status line and headers have arrived. If its body was read to the end, destroying it returns the
/// connection to the pool. It must not outlive its client.
class Response {
 public:
  Response(Client& client, Connection connection, std::size_t generation);
  ~Response();

  [[nodiscard]] int status() const noexcept { return reader_.head().status; }
  [[nodiscard]] const Headers& headers() const noexcept { return reader_.head().headers; }
  MessageReader& body() noexcept { return reader_; }

 private:
  friend Client;
  Client& client_;
  Connection connection_;
  std::size_t generation_;
  MessageReader reader_;
};

/// HTTP/1.1 to one server, over pooled connections. It never repeats a request.
class Client {
 public:
  Client(Url server, const TlsOptions& tls, std::optional<Url> proxy)
      : dialer_(std::move(server), tls, std::move(proxy)) {}

  /// Sends the request. The path of the server's URL is put in front of the request's target.
  Task<std::unique_ptr<Response>> send(Request request);
  /// Returns a connection that has only just answered, or else a new one. This is for requests that must not be sent on
  /// a dead connection.
  Task<Connection> take_fresh();
  /// New connections use `tls`, and old ones are not used again.
  void set_tls(const TlsOptions& tls);
  /// Closes the idle connections. Call it when one connection has turned out to be dead, since the others probably are
  /// too.
  void drop_idle() { idle_.clear(); }

  /// This machine's IP address on the newest connection.
  [[nodiscard]] const std::string& local_host() const noexcept { return local_host_; }

 private:
  friend Response;
  struct Idle {
    Connection connection;
    TimePoint since;
  };
  Task<Connection> take();

  Dialer dialer_;
  std::vector<Idle> idle_;
  std::size_t generation_ = 0;
  std::string local_host_;
};

}  // namespace muster::http
