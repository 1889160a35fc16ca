#pragma once

#include <optional>
#include <string>

#include "kube/exec.hpp"

namespace muster::kube {

/// Runs commands in a container, under a small shell script that gives exec what it lacks: an environment, a folder,
/// signals, a status that can be trusted, and an end to the command when its connection ends.
class PodLauncher : public Launcher {
 public:
  PodLauncher(Client& client, ContainerRef container, bool via_kubectl)
      : client_(client), container_(std::move(container)), via_kubectl_(via_kubectl) {}

  Task<Exit> run(Command command, ProcessIo io) override;

 private:
  Client& client_;
  ContainerRef container_;
  bool via_kubectl_;
};

}  // namespace muster::kube
