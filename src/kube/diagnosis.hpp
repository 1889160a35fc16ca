#pragma once

// What a pod's status means. No I/O.

#include <map>
#include <optional>
#include <string>

#include "kube/pod.hpp"
#include "status/exit.hpp"

namespace muster::kube {

/// The field selector for the events that explain why a pod is slow to start.
constexpr const char* pod_warnings = "type=Warning,involvedObject.kind=Pod";

/// What the events about one object say that its status does not.
struct Clues {
  /// Takes one event. Of two that say the same kind of thing, the later one counts.
  void add(const ObjectEvent& event);

  ObjectEvent warning;
  /// When the kubelet last killed a container, for whatever reason, by the container's name.
  std::map<std::string, WallTime> kills;
  /// The last failure of a probe for which the kubelet kills, that is, of a liveness or startup probe.
  ObjectEvent probe_failure;
};

struct PodState {
  /// Whether the main container runs.
  bool running = false;
  bool ready = false;
  /// Why it is not ready yet.
  Cause waiting;
  /// Set once the main container has ended, another has failed, or the pod cannot go on. For a pod that is being
  /// deleted the code is `pod_terminating`, since only whoever has asked for that knows who it was.
  std::optional<Exit> exit;
  /// The container that `exit` is about, if any.
  std::string culprit;
  /// What `exit` would be if nothing had happened to the pod as a whole.
  std::optional<Exit> containers_exit;
  bool node_lost = false;
};

/// `main` is the container whose end is the pod's.
PodState diagnose(const Pod& pod, const std::string& main, const Clues& clues = {});

}  // namespace muster::kube
