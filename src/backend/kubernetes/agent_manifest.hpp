#pragma once

// Puts the agent into a pod's spec. It does no I/O.

#include "backend/backend.hpp"
#include "runtime/json.hpp"

namespace muster {

/// The file as it has arrived, and the folder in which it is unpacked and has its sockets and spools.
constexpr const char* agent_path = "/muster-agent/agent";
constexpr const char* agent_run_folder = "/muster-run";
/// The container that outlives the main one, where results could not be collected otherwise.
constexpr const char* keeper_container = "muster-keeper";
/// The first init container of a pod in which more than the role's program has to wait for its turn.
constexpr const char* hold_container = "muster-hold";
/// A pod's annotation that tells `exec` and `cp` what they find in its main container: `resident` or `mounted`.
constexpr const char* agent_annotation = "muster/agent";
/// A pod's annotation with its `PodNote`, as JSON.
constexpr const char* note_annotation = "muster/note";

/// How the agent gets into a role's pods.
struct AgentWay {
  enum class Arrival : std::uint8_t { mounted, pushed, none };
  Arrival arrival = Arrival::mounted;
  /// The name of the ConfigMap that is mounted.
  std::string config_map;
  /// It is false where exec is refused, so that no program may wait for the coordinator's word.
  bool is_reachable = true;

  bool operator==(const AgentWay&) const = default;
};

struct AgentSetup {
  AgentWay way;
  std::string public_key;
  /// It tells this pod's agents from those of an earlier pod of the same name.
  std::string token;
  Duration lease{};
  /// As in `PodNote`.
  Labels design;
};

/// Where a pod has agents, and what else its spec means for them.
struct PodShape {
  /// The agent is the main container's command.
  bool is_wrapped = false;
  bool has_keeper = false;
  bool has_hold = false;
  /// The role's `hosts` go into a file that the hold container writes.
  bool writes_hosts = false;
  bool has_init_steps = false;
  bool has_stop_hook = false;
  /// The main container's agent listens here, the keeper's one higher, and the hold container's two higher. It is 0 for
  /// a pod in its node's network.
  int port = 0;

  [[nodiscard]] bool has_resident_in(const std::string& container, const std::string& main) const;
  [[nodiscard]] int port_of(const std::string& container) const;
};

/// What a coordinator needs to know of a pod that its predecessor has made.
struct PodNote {
  AgentWay way;
  std::string token;
  PodShape shape;
  /// The restarts that its member had had when it was made.
  int restarts = 0;
  /// It is set for a warm pod, as `design_of` gives it.
  Labels design;
};
std::string to_text(const PodNote& note);
PodNote pod_note_from(const std::string& text);
/// The main program as a pod's spec has it, without the words and variables that may have changed since that was made.
Command unchanging_part_of(const ReplicaRequest& request);

/// Where the agent of a role's main container listens.
int agent_port_for(const RoleSpec& role);
std::string agent_socket(const std::string& container);
std::string agent_identity(const std::string& token, const std::string& container);

/// Whether a role's results need a container of their own: where muster cannot wrap its command, or where the kernel
/// or the kubelet may kill the main container as a whole.
bool needs_keeper(const RoleSpec& role);
/// Whether a role's pod can be made before its turn. It cannot if something that the agent does not start uses values
/// that are known only then.
bool can_be_made_early(const RoleSpec& role);
/// `spec` has the role's overlay in it already.
PodShape add_agent(JsonObject& spec, const ReplicaRequest& request, const AgentSetup& setup);

}  // namespace muster
