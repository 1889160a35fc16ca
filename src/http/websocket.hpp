#pragma once

#include <memory>
#include <optional>
#include <string>

#include "http/dialer.hpp"
#include "http/message.hpp"

namespace muster::http {

/// A client's WebSocket, with binary messages. Writes may overlap each other and one read.
/// Cancelling any call breaks the connection for all of them.
class WebSocket {
 public:
  struct Answer {
    /// 101 if the server agreed.
    int status = 0;
    Headers headers;
    std::string body;
  };

  explicit WebSocket(Connection connection);
  ~WebSocket();

  Task<Answer> open(Url server, Request request);
  /// The next message, valid until the next read; nothing once the server has closed.
  Task<std::optional<std::string_view>> read();
  Task<> write(std::string message);
  /// Pings while no messages come, until cancelled. Throws `Error` when a waiting reader hears nothing for long.
  Task<> keep_alive();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster::http
