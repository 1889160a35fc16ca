#pragma once

// The status of standing objects, which stay until someone deletes them: operators' jobs, notebooks and Mars on Cupid.

#include "kinds/kind.hpp"

namespace muster {

/// The job's name as `list` shows it.
std::string shown_name(const kube::Meta& job, const std::string& arena_suffix);
/// Whether another job, such as an earlier one of the same name, owns the pod.
bool has_other_owner(const JobObject& job, const kube::Pod& pod);
/// Whether it is part of a job of another kind, as the JobSet of a TrainJob is.
bool is_part_of_a_job(const kube::Meta& object);
/// The words of an operator as a cause, which has no code if they are empty.
Cause reported_by_operator(std::string words);

/// Adds so many pods of this template to the counts of replicas and GPUs.
void count_pods(JobStatus& status, Field pod_template, std::int64_t count);
/// The names of a kind's conditions, in the order in which they count.
using PhaseConditions = std::initializer_list<std::pair<Phase, const char*>>;
/// Takes the phase from the first of these conditions that holds, and returns whether there is one.
bool settle_by_conditions(Standing& standing, const JobObject& job, PhaseConditions names);
/// Says whether a job that has not ended is running, once `needed` of its pods are. `reported` is how many are under
/// way by the job's own status, which counts if the pods may not be read.
void settle_by_pods(Standing& standing, const std::vector<JobPod>* pods, std::int64_t needed, std::int64_t reported,
                    bool is_picked_up);

/// `pods` is null if they may not be read.
JobStatus standing_status(const Kind& kind, const JobObject& job, const std::vector<JobPod>* pods,
                          const CluesByUid& clues, WallTime now);

}  // namespace muster
