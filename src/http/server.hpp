#pragma once

#include <functional>
#include <string>

#include "http/reader.hpp"
#include "http/tls.hpp"
#include "muster/runtime.hpp"
#include "runtime/socket.hpp"

namespace muster::http {

struct ServerOptions {
  std::size_t largest_body = std::size_t{4} << 20;
  /// Clients beyond this number wait in the kernel's queue.
  std::size_t most_connections = 10000;
  /// How long a client may take to send its whole request. It gets three times as long to read each piece of the
  /// answer.
  Duration patience = std::chrono::seconds(30);
  /// If set, the server uses TLS. The context must outlive the server.
  const TlsContext* tls = nullptr;
  /// Headers that are added to every answer.
  Headers headers;
  /// It sees each request once its head has been read. If it returns true, it has answered on the connection itself,
  /// and no limit has held for the body.
  std::function<Task<bool>(MessageReader& request, ByteStream& connection)> divert;
};

/// The answer to one request. Its body ends when the handler returns.
class Reply {
 public:
  Reply(ByteStream& stream, const ServerOptions& options)
      : headers(options.headers), stream_(stream), patience_(options.patience * 3) {}

  Task<> send(int status, std::string content_type, std::string body);
  /// Starts a body of unknown length, for `write` to add to.
  Task<> begin(std::string content_type);
  Task<> write(std::string_view bytes);
  /// Waits until the client has hung up.
  Task<> abandoned();
  /// The HTTP status that was sent, or 0 if the answer has not begun.
  [[nodiscard]] int status() const noexcept { return status_; }

  Headers headers;

 private:
  std::string head(int status, const std::string& content_type);

  ByteStream& stream_;
  Duration patience_;
  int status_ = 0;
};

using Handler = std::function<Task<>(const Request&, Reply&)>;

/// Answers one request on each connection, until cancelled. An `Error` ends only the connection on which it occurred.
Task<> serve(Listener& listener, Handler handler, ServerOptions options = {});

/// The standard name of an HTTP status, such as `Not Found` for 404.
std::string status_name(int status);

}  // namespace muster::http
