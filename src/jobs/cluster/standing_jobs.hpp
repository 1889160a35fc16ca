#pragma once

// Standing objects of every kind in the registry. An empty `type` means all types. A kind that the cluster lacks is
// passed over, and `notice` hears of one that this account may not list.

#include "jobs/cluster/cluster_job.hpp"
#include "kinds/kind.hpp"

namespace muster {

/// An empty namespace stands for all of them.
Task<std::vector<JobStatus>> list_standing(kube::Client& client, std::string namespace_name, std::string type,
                                           kube::Notice notice);
Task<ClusterJobs> find_standing(kube::Client& client, std::string name, std::string type, kube::Notice notice);

std::unique_ptr<ClusterJob> standing_job(kube::Client& client, const Kind& kind, Json object);

}  // namespace muster
