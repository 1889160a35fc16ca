#pragma once

#include "kinds/common/job_plan.hpp"

namespace muster {

constexpr const char* submitter_container = "ray-job-submitter";

/// The number of a worker group's pods, given its `replicas`, the bounds for those, and its `numOfHosts`.
std::int64_t pods_in_group(Field group);

/// Gives the head's settings for authentication to the roles that have none. The head is the first role.
void share_token(Plan& plan);

// Both throw `InputError`.
void plan_ray_cluster(JobDraft& draft, const Cursor& spec);
void plan_ray_job(JobDraft& draft, const Cursor& spec);

}  // namespace muster
