#pragma once

#include <memory>
#include <vector>

#include "http/dialer.hpp"
#include "http/reader.hpp"

namespace muster::http {

class Client;

/// A reply whose head has arrived. If it is read to its end, its connection goes back to the pool.
/// It must not outlive its client.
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

  /// The server's own path goes in front of the target.
  Task<std::unique_ptr<Response>> send(Request request);
  /// For a request that must not meet a dead connection: one that has only just answered, or else a new one.
  Task<Connection> take_fresh();
  /// New connections use `tls`, and old ones are not used again.
  void set_tls(const TlsOptions& tls);
  /// For when one connection has turned out dead: the others probably are.
  void drop_idle() { idle_.clear(); }

  /// This machine's address on the last connection.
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
