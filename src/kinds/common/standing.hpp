#pragma once

// The status of standing objects, which stay until someone deletes them: operators' jobs, notebooks and Mars on Cupid.

#include "kinds/kind.hpp"

namespace muster {

/// The job's name as `list` shows it.
std::string shown_name(const kube::Meta& job, const std::string& arena_suffix);
/// Whether another job, such as an earlier one of the same name, owns the pod.
bool has_other_owner(const JobObject& job, const kube::Pod& pod);
/// The words of an operator as a cause, which has no code if they are empty.
Cause reported_by_operator(std::string words);

/// `pods` is null if they may not be read.
JobStatus standing_status(const Kind& kind, const JobObject& job, const std::vector<JobPod>* pods,
                          const CluesByUid& clues, WallTime now);

}  // namespace muster
