#pragma once

#include "agent/inspect/processes.hpp"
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
  /// Looks at the processes of the members' programs that it runs now.
  [[nodiscard]] Task<agent::Inspection> inspect(agent::Inspect wanted) const;
  [[nodiscard]] const agent::Guards& guards() const noexcept { return guards_; }

  /// The folder that members' programs get on their PYTHONPATH, if any.
  std::string python_hook;
  /// It is notified when one of `guards` has gone.
  Notifier changed;

 private:
  agent::Guards guards_;
  Environment env_;
  std::string workdir_;
};

}  // namespace muster
