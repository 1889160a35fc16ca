#pragma once

#include <optional>

#include "http/message.hpp"
#include "session/coordinator.hpp"

namespace muster {

/// The part of a system that acts on its running session.
class Driver {
 public:
  virtual ~Driver() = default;

  /// Runs beside the session, and is cancelled when that is gone.
  virtual Task<> run(Coordinator& coordinator) = 0;
  /// Answers a request to the control API; nothing if the route is not the driver's.
  virtual Task<std::optional<JsonObject>> route(Coordinator& coordinator, const http::Request& request) = 0;
  virtual void hear(const Event& event) = 0;
  virtual void hear(const LogLines& lines) = 0;
};

}  // namespace muster
