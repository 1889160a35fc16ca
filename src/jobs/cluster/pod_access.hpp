#pragma once

// Ways into a job's pods, and the events about them.

#include "jobs/jobs.hpp"
#include "kinds/common/job_pod.hpp"

namespace muster {

kube::ContainerRef container_of(const JobPod& pod, std::string container);
/// Whether it is the pod of a detached coordinator.
bool is_coordinator(const JobPod& pod);

/// The running pods that `which` names, as for `Jobs::replicas`.
Replicas replicas_among(kube::Client& client, const std::vector<JobPod>& pods, const std::string& job,
                        const std::string& which, bool via_kubectl);

struct JobEvents {
  CluesByUid clues;
  /// The latest ones, oldest first.
  std::vector<ClusterEvent> shown;
};

/// The events about the pods and about the object `uid`. They only explain, so it is no error if they may not be read.
Task<JobEvents> read_events(kube::Client& client, const std::vector<JobPod>& pods, std::string uid);
/// Goes by names and times instead, and so also finds the events about pods that have gone.
Task<std::vector<ClusterEvent>> recall_events(kube::Client& client, JobStatus job);

}  // namespace muster
