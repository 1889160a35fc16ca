#pragma once

// What muster needs to know of a pod, read once from its JSON. No I/O.

#include <optional>
#include <string>
#include <vector>

#include "kube/object.hpp"

namespace muster::kube {

/// The `failureThreshold` of a start-up probe that is never to kill its container.
constexpr int endless_probe_failures = 1000000;

/// How one run of a container has ended.
struct Termination {
  int code = 0;
  std::string reason;
  std::string message;
  /// A container that never ran is reported as terminated too, when its pod is deleted or it cannot be started.
  bool has_run = false;
  std::optional<WallTime> started;
  std::optional<WallTime> finished;
};

/// A container's spec and its status together.
struct PodContainer {
  std::string name;
  std::string image;
  /// The first word of its command.
  std::string program;
  std::string memory_limit;
  std::int64_t gpus = 0;
  bool is_init = false;
  /// It is an init container that runs on as a sidecar, and that Kubernetes restarts.
  bool is_lasting = false;
  /// It has a probe whose failure makes the kubelet kill it.
  bool can_be_killed_by_probe = false;

  /// The kubelet has given a status for it. All that follows is empty until then.
  bool reported = false;
  bool waiting = false;
  std::string waiting_reason;
  std::string waiting_message;
  bool running = false;
  std::optional<WallTime> running_since;
  bool ready = false;
  std::optional<Termination> terminated;
  /// How the run before the current one ended.
  std::optional<Termination> previous;
  std::int64_t restarts = 0;

  [[nodiscard]] bool has_succeeded() const { return terminated && terminated->code == 0; }
  /// Whether there is a log to read.
  [[nodiscard]] bool has_started() const {
    return running || (terminated && terminated->has_run) || (previous && previous->has_run);
  }
};

struct Pod {
  Meta meta;
  std::string node;
  std::string restart_policy;
  bool shares_processes = false;
  bool has_readiness_gates = false;
  /// Kueue keeps it from the scheduler.
  bool is_gated = false;
  /// Its init containers come first.
  std::vector<PodContainer> containers;

  std::string phase;
  std::string reason;
  std::string message;
  std::string ip;
  std::string node_ip;
  std::optional<WallTime> started;
  Conditions conditions;

  /// It gives an empty container if there is none of that name.
  [[nodiscard]] const PodContainer& container(std::string_view name) const;
  /// The name `wanted` if it has such a container, and otherwise the name of its first.
  [[nodiscard]] std::string container_or_first(std::string_view wanted) const;
  [[nodiscard]] bool has_finished() const { return phase == "Succeeded" || phase == "Failed"; }
  [[nodiscard]] std::int64_t gpus_requested() const;
  /// A pod holds its GPUs from when it has a node until it has finished.
  [[nodiscard]] std::int64_t gpus_allocated() const { return node.empty() || has_finished() ? 0 : gpus_requested(); }
};

/// It also reads a pod template, which has a `spec` and no status.
Pod read_pod(Field pod);

}  // namespace muster::kube
