#pragma once

// What a pod's status means. No I/O.

#include <optional>
#include <set>
#include <string>

#include "process/process.hpp"
#include "runtime/json.hpp"

namespace muster::kube {

/// Begins the termination message of a container whose shell has not found the program. The program's name follows.
constexpr std::string_view not_found_message = "not found: ";

/// The latest Warning event about a pod.
struct Warning {
  std::string reason;
  std::string message;
  std::int64_t count = 1;
};

/// The field selector for those events.
constexpr const char* pod_warnings = "type=Warning,involvedObject.kind=Pod";

Warning read_warning(Field event);

struct PodState {
  std::string ip;
  std::string node;
  /// Containers that have a log, and those of them that have ended.
  std::set<std::string> started;
  std::set<std::string> ended;
  bool running = false;
  bool ready = false;
  /// Why it is not ready yet.
  std::string waiting;
  /// Set once the main container has ended, another has failed, or the pod cannot go on.
  std::optional<Exit> exit;
  /// The container that `exit` is about, if any.
  std::string culprit;
  bool node_lost = false;
  /// `exit` is because the image has no sh.
  bool lacks_shell = false;
};

/// `main` is the container whose end is the pod's.
PodState diagnose(Field pod, const std::string& main, const Warning& warning = {});

}  // namespace muster::kube
