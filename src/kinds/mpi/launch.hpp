#pragma once

// What makes a launcher and its workers run without ssh, for the kinds that run MPI.

#include "kinds/common/pod_template.hpp"

namespace muster {

struct MpiLayout {
  int slots = 1;
  bool is_open_mpi = true;
  bool launcher_runs_ranks = false;
  /// As they stand in the host file.
  std::vector<std::string> hosts;
};

// The first two come before a template is read, and the other two afterwards.

void inject_into_launcher(const JobDraft& draft, const MpiLayout& layout, Injection& injection);
void inject_into_worker(const JobDraft& draft, Injection& injection);
/// Leaves out the worker's sshd. The worker is ready once its command has got as far as starting that.
void leave_out_sshd(JobDraft& draft, RoleSpec& worker, const Cursor& container);
/// `worker` is empty if there are none. On this machine the launcher starts all ranks, and the workers' role goes.
void connect_launcher(JobDraft& draft, const MpiLayout& layout, const std::string& launcher, const std::string& worker);

}  // namespace muster
