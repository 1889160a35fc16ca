#pragma once

#include <functional>

#include "http/message.hpp"
#include "runtime/socket.hpp"

namespace muster::http {

/// The answer to one request. Its body lasts until the handler returns.
class Reply {
 public:
  explicit Reply(ByteStream& stream) : stream_(stream) {}

  Task<> send(int status, std::string content_type, std::string body);
  /// Starts a body of unknown length, for `write` to add to.
  Task<> begin(std::string content_type);
  Task<> write(std::string_view bytes) { return stream_.write(bytes); }
  /// Waits until the client has hung up.
  Task<> abandoned();

 private:
  ByteStream& stream_;
};

using Handler = std::function<Task<>(const Request&, Reply&)>;

/// Answers one request a connection, until cancelled. An `Error` ends only its own connection.
Task<> serve(Listener& listener, Handler handler);

}  // namespace muster::http
