#pragma once

#include "process/process.hpp"

namespace muster {

/// Runs commands on this machine, each under a guard, so that no descendant outlives its command or muster.
/// It waits only for its own children and installs no signal handler.
class LocalLauncher : public Launcher {
 public:
  /// `env` and `workdir` are defaults for every command.
  explicit LocalLauncher(Environment env = {}, std::string workdir = "")
      : env_(std::move(env)), workdir_(std::move(workdir)) {}

  Task<Exit> run(Command command, ProcessIo io) override;

 private:
  Environment env_;
  std::string workdir_;
};

}  // namespace muster
