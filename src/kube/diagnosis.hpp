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
  /// What `exit` is to be if nothing changes for `remedy_patience`, as when a Secret is missing.
  std::optional<Exit> looming;
  /// Its node does not report, but may come back with the pod still running.
  bool node_silent = false;
  /// The pod is also being deleted, and no kubelet will confirm that.
  bool node_lost = false;
};

/// A minute for someone to mend it, and the time that a kubelet may take to try again.
constexpr std::chrono::seconds remedy_patience{75};

constexpr const char* about_istio =
    "Istio adds its proxy to the pods. Under strict mTLS they cannot reach each other on ports that no Service "
    "declares, "
    "as MPI, Gloo and NCCL need to; the label sidecar.istio.io/inject=false leaves the mesh";

/// Whether a container runtime's message says that a program does not exist. runc and crun have different words.
bool says_program_is_missing(std::string_view message);

/// `main` is the container whose end is the pod's.
PodState diagnose(const Pod& pod, const std::string& main, const Clues& clues = {});

}  // namespace muster::kube
