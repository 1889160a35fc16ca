#pragma once

#include <optional>

#include "control/server.hpp"

namespace muster {

/// The part of a system that acts on its running session.
class Driver {
 public:
  virtual ~Driver() = default;

  /// It is called before the session runs. Both stay for as long as the driver is used.
  virtual void before_run(Coordinator&, control::Server&) {}
  /// Runs beside the session, and is cancelled when that is gone.
  virtual Task<> run(Coordinator&) { co_return; }
  /// Answers a request to the control API; it gives nothing if the route is not the driver's.
  virtual Task<std::optional<JsonObject>> route(Coordinator&, const http::Request&) { co_return std::nullopt; }
  /// It is awaited as `Coordinator::before_release` is.
  virtual Task<> before_release(Coordinator&) { co_return; }
  /// muster has been told to end with this status, as by a signal. If it returns true, the driver sees to that itself.
  virtual bool interrupted(int /*status*/) { return false; }
  virtual void on_event(const Event&) {}
  virtual void hear(const LogLines&) {}
};

}  // namespace muster
