#pragma once

#include <functional>
#include <string>
#include <vector>

#include "process/agent_client.hpp"

namespace muster {

struct MpiHost {
  Launcher* launcher = nullptr;
  /// It reads the output of the host's ranks, which come to sockets in the workspace.
  std::shared_ptr<AgentClient> agent;
  std::string address;
  std::string workspace;
  /// What its ranks run.
  Command command;
  /// Its own host name.
  std::string name;

  /// What mpirun calls it. No mpirun takes an IPv6 address before a number of slots, with or without brackets.
  [[nodiscard]] const std::string& as_named() const { return address.find(':') == std::string::npos ? address : name; }
};

struct MpiJob {
  MpiOptions options;
  std::vector<MpiHost> hosts;
  /// Where mpirun runs. Its `command` is not used.
  MpiHost head;
  /// The hosts are all the head's machine, so no daemons are needed.
  bool one_machine = false;
  /// Gives a handler for one more writer. Each rank has its own, so that their lines cannot mix.
  std::function<ProcessIo(bool launcher)> new_output;
  std::function<void()> started;
  /// An earlier coordinator may have started it. The names of its programs begin with that of the hosts' command.
  bool is_adopted = false;
};

/// Runs the job under Open MPI's or MPICH's mpirun, without ssh: mpirun asks muster for each daemon, and muster
/// runs that through the host's launcher. Cancellation is as for `Launcher::run`.
Task<Exit> run_mpi(MpiJob job);

}  // namespace muster
