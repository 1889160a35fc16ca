#pragma once

// Sessions as the cluster shows them: by their anchors and pods.

#include "jobs/cluster_job.hpp"

namespace muster {

/// In all namespaces for an empty name.
Task<JsonArray> list_sessions(kube::Client& client, std::string namespace_name);
Task<ClusterJobs> find_sessions(kube::Client& client, std::string name);

}  // namespace muster
