#pragma once

#include <map>
#include <set>

#include "backend/kubernetes/manifests.hpp"
#include "runtime/semaphore.hpp"

namespace muster {

class PodSet;

std::string agent_config_map_name(const Ownership& owner, const std::string& architecture);

/// Chooses how the agent gets into each role's pods, and makes the ConfigMaps for that. A way that fails is followed by
/// the next: the ConfigMap, the image's shell, the ConfigMap of the other architecture, and no agent at all.
class AgentSupply {
 public:
  explicit AgentSupply(PodSet& pods) : pods_(pods) {}

  /// Finds out which architecture the nodes most likely have.
  Task<> look_at_nodes();
  Task<AgentWay> way_for(const RoleSpec& role);
  /// Notes that `tried` has failed, and tells the user what is done instead. It gives the exit of the replica: either
  /// that it needs another pod, or why the role cannot run.
  Exit give_up(const RoleSpec& role, const AgentWay& tried, const Exit& failure);
  /// The UIDs of the ConfigMaps that were made, by name.
  [[nodiscard]] const std::map<std::string, std::string>& config_maps() const noexcept { return config_maps_; }
  /// Deletes the ConfigMaps, where the account may.
  Task<> remove();

 private:
  struct Choice {
    AgentWay way;
    std::string architecture;
    /// Why the first ConfigMap was of no use.
    std::string first_failure;
    bool has_tried_other = false;
  };

  Choice& choice_for(const RoleSpec& role);
  /// Gives the ConfigMap's name, or throws `Error`.
  Task<std::string> config_map_for(std::string architecture);
  void tell(const std::string& text);

  PodSet& pods_;
  std::string likely_architecture_;
  /// By role and image.
  std::map<std::string, Choice> choices_;
  std::map<std::string, std::string> config_maps_;
  std::string refusal_;
  Semaphore creating_{1};
};

}  // namespace muster
