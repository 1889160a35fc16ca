#pragma once

// Looks into a job's replicas.

#include "jobs/jobs.hpp"

namespace muster {

/// How long a coordinator gets to look into all of its replicas.
constexpr Duration inspection_limit = std::chrono::seconds(20);

/// As the guest of each one's agent, for where no coordinator can be asked.
Task<Inspections> inspect_each(const Replicas& replicas, agent::Inspect wanted);

/// Adds how long a running session's programs have been silent, unless its status says so already. It takes a few
/// seconds at most, and leaves the status as it is if it cannot find that out.
Task<> add_silence(Jobs& jobs, JobStatus& status);

}  // namespace muster
