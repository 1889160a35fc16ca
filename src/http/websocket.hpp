#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/dialer.hpp"
#include "http/message.hpp"

namespace muster::http {

/// A client's WebSocket, with binary messages. Writes may overlap each other and one read.
/// Cancelling any call breaks the connection, so every other call fails too.
class WebSocket {
 public:
  struct Answer {
    /// The HTTP status, which is 101 if the server agreed to the upgrade.
    int status = 0;
    Headers headers;
    std::string body;
  };

  explicit WebSocket(Connection connection);
  ~WebSocket();

  Task<Answer> open(Url server, Request request);
  /// Returns the next message, which is valid until the next read, or nothing once the server has closed the
  /// connection.
  Task<std::optional<std::string_view>> read();
  Task<> write(std::string message);
  /// Sends pings while no messages arrive, until cancelled. Throws `Error` if a waiting reader gets no frame for a
  /// minute.
  Task<> keep_alive();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster::http
