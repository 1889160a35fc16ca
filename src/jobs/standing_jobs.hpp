#pragma once

#include "jobs/cluster_job.hpp"
#include "jobs/standing_kind.hpp"

namespace muster {

// An empty `type` means all. A kind that the cluster lacks is passed over; one that it has and denies is told to
// `notice`.

/// In all namespaces for an empty name.
Task<JsonArray> list_standing(kube::Client& client, std::string namespace_name, std::string type, kube::Notice notice);
Task<ClusterJobs> find_standing(kube::Client& client, std::string name, std::string type, kube::Notice notice);

std::unique_ptr<ClusterJob> standing_job(kube::Client& client, const StandingKind& kind, Json object);

}  // namespace muster
