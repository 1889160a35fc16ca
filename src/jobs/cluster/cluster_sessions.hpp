#pragma once

// Sessions as the cluster shows them, by their anchors and pods.

#include "backend/kubernetes/anchor_object.hpp"
#include "jobs/cluster/cluster_job.hpp"

namespace muster {

/// An empty namespace stands for all of them.
Task<std::vector<JobStatus>> list_sessions(kube::Client& client, std::string namespace_name);
/// Their `logs` throws `NotFound` if the pods have gone before anything was read. It reaches a detached coordinator by
/// exec.
Task<ClusterJobs> find_sessions(kube::Client& client, std::string name, bool via_kubectl, kube::Notice notice);

/// Of a detached session's coordinators, it gives only the one that holds the session, or is to.
Task<std::vector<JobPod>> pods_of_session(kube::Client& client, AnchorObject anchor);

}  // namespace muster
