#pragma once

#include <list>
#include <string>

#include "http/server.hpp"
#include "session/coordinator.hpp"

namespace muster::control {

/// A running coordinator's API, on a Unix socket that only its owner can open. docs/control-api.md has the routes.
class Server {
 public:
  /// Serves in the run's folder until cancelled, and then removes the socket.
  Task<> run(Coordinator& coordinator);
  /// Passes an event to those who follow them.
  void publish(const Event& event);
  /// Waits until requests under way have had their answers.
  Task<> drain();

 private:
  struct Follower {
    std::string unsent;
    bool overrun = false;
  };

  Task<> answer(Coordinator& coordinator, const http::Request& request, http::Reply& reply);
  Task<> send_events(Coordinator& coordinator, http::Reply& reply);

  std::list<Follower> followers_;
  int answering_ = 0;
  bool ended_ = false;
  Notifier changed_;
};

}  // namespace muster::control
