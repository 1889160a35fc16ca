#pragma once

#include <functional>
#include <string>
#include <vector>

#include "process/process.hpp"

namespace muster {

struct MpiHost {
  Launcher* launcher = nullptr;
  std::string address;
  std::string workspace;
  /// What its ranks run.
  Command command;
};

struct MpiJob {
  MpiOptions options;
  std::vector<MpiHost> hosts;
  /// Where mpirun runs, and its address there.
  Launcher* head = nullptr;
  std::string head_address;
  /// The hosts are all the head's machine, so no daemons are needed.
  bool one_machine = false;
  /// Gives a handler for one more writer. Each rank has its own, so that their lines cannot mix.
  std::function<OutputHandler(bool launcher)> new_output;
  std::function<void()> started;
};

/// Runs the job under Open MPI's or MPICH's mpirun, without ssh: mpirun is made to print each daemon's
/// command line, and muster runs that through the host's launcher. Cancellation is as for `Launcher::run`.
Task<Exit> run_mpi(MpiJob job);

}  // namespace muster
