#pragma once

// Sessions as the cluster shows them, by their anchors and pods.

#include "jobs/cluster/cluster_job.hpp"

namespace muster {

/// An empty namespace stands for all of them.
Task<std::vector<JobStatus>> list_sessions(kube::Client& client, std::string namespace_name);
Task<ClusterJobs> find_sessions(kube::Client& client, std::string name);

}  // namespace muster
