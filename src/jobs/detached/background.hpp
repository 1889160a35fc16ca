#pragma once

// A local session whose coordinator runs in the background. The client starts `muster coordinate --local` in a POSIX
// session of its own, with the order on stdin and a pipe on which it says whether the session has got its name.

#include "jobs/detached/order.hpp"

namespace muster::detached {

/// Returns once the session has its name. If it is cancelled before that, the coordinator is told to stop.
Task<> start_in_background(Order order);

/// The coordinator's side.
class BackgroundDriver : public Driver {
 public:
  BackgroundDriver();
  void before_run(Coordinator& coordinator, control::Server&) override;
  Task<> run(Coordinator& coordinator) override;
  void on_event(const Event& event) override;

 private:
  void report(const JsonObject& answer);

  Fd to_client_;
  Coordinator* coordinator_ = nullptr;
};

}  // namespace muster::detached
