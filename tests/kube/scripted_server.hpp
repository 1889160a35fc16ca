#pragma once

#include "http/server.hpp"
#include "kube/client.hpp"
#include "support/support.hpp"

namespace muster::kube {

/// Stands in for an API server, for faults that a real one does not show on request.
class ScriptedServer {
 public:
  struct Step {
    std::string body;
    int status = 200;
    /// The connection then stays open, and silent.
    bool hangs = false;
  };

  explicit ScriptedServer(std::vector<Step> steps) : steps_(std::move(steps)) {}

  /// Answers requests in the script's order. Later ones get no answer.
  Task<> run() {
    return http::serve(listener_, [this](const http::Request& request, http::Reply& reply) -> Task<> {
      targets.push_back(request.target);
      asked.notify();
      if (targets.size() > steps_.size()) co_await forever();
      const Step& step = steps_[targets.size() - 1];
      if (!step.hangs) co_return co_await reply.send(step.status, "application/json", step.body);
      co_await reply.begin("application/json");
      co_await reply.write(step.body);
      co_await reply.abandoned();
    });
  }

  /// Waits for the first request past the script.
  Task<> exhausted() {
    return asked.until([this] { return targets.size() > steps_.size(); });
  }

  Texts targets;
  Notifier asked;

 private:
  std::vector<Step> steps_;
  Listener listener_ = Listener::tcp("127.0.0.1", 0);

 public:
  Client client{{.server = {"http", "127.0.0.1", listener_.port()}}, [](const std::string&) {}, 10s};
};

}  // namespace muster::kube
