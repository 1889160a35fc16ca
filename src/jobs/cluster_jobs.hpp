#pragma once

#include "jobs/jobs.hpp"

namespace muster {

/// The sessions in the client's namespace, or for `list` in all. Where this machine runs or ran a session's
/// coordinator, that is asked instead of the cluster, since it also knows the tasks, and what has ended.
std::unique_ptr<Jobs> make_cluster_jobs(kube::Config config, std::string state_folder, bool all_namespaces,
                                        bool via_kubectl, kube::Notice notice);

}  // namespace muster
