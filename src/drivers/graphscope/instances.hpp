#pragma once

#include "recipes/graphscope/instances.hpp"
#include "session/coordinator.hpp"

namespace muster::graphscope {

/// The Gremlin and learning instances that are open. An opening that fails leaves nothing, and throws with the reason.
class Instances {
 public:
  /// `stack` must outlive it. `changed` is called when tasks have been added or removed.
  Instances(const Stack& stack, std::function<void()> changed) : stack_(stack), changed_(std::move(changed)) {}

  /// Gives `gremlin` and perhaps `cypher`, and each again as `external_…` for clients outside the cluster.
  Task<Endpoints> open_gremlin(Coordinator& coordinator, GremlinRequest request);
  /// Gives one endpoint for each worker, once all listen. `handle` and `config` are base64 of JSON.
  Task<std::vector<std::string>> open_learning(Coordinator& coordinator, std::string object_id, std::string handle,
                                               std::string config);
  /// Returns once its programs have ended. `kind` is `gremlin` or `learning`. It is no error if it is not open.
  Task<> close(Coordinator& coordinator, std::string kind, std::string object_id);

  /// 0.13's giectl tells its endpoints in its output.
  void hear(const LogLines& lines);

  [[nodiscard]] std::vector<std::string> names() const;
  /// The Services that 0.13's giectl has made for instances that are still open.
  [[nodiscard]] std::vector<std::string> foreign_services() const;

 private:
  struct Instance {
    std::vector<int> ports;
    std::vector<std::string> tasks;
    std::optional<GremlinRequest> needs_closing;
    Endpoints announced;
    Endpoints exposed;
    /// It is being opened or closed.
    bool busy = true;
  };

  Task<> open(Coordinator& coordinator, std::string name, std::size_t port_count,
              std::function<Task<std::vector<TaskSpec>>(const std::vector<int>&)> prepare);
  Task<> discard(Coordinator& coordinator, std::string name);

  const Stack& stack_;
  std::function<void()> changed_;
  PortPool pool_;
  std::map<std::string, Instance> open_;
  Notifier settled_;
};

}  // namespace muster::graphscope
