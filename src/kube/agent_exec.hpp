#pragma once

// Reaches an agent in a container through exec.

#include "kube/exec.hpp"
#include "process/conversation.hpp"

namespace muster::kube {

struct AgentExec {
  ContainerRef container;
  /// The agent's file in the container. If it is pushed and this is empty, it is put wherever it can run, and removed
  /// again as it starts.
  std::string path;
  std::vector<std::string> arguments;
  /// The file is first sent in through the image's `sh`, unless it is there already.
  bool pushes = false;
  bool via_kubectl = false;
};

/// Runs `talk` on a new connection, and throws its errors on. If the exec ends first, it gives how: `not_run` if the
/// file cannot start, `unavailable` if trying again is no use, and otherwise `unknown`.
Task<Exit> exec_agent(Client& client, AgentExec exec, Talk talk);

}  // namespace muster::kube
