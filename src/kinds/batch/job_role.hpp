#pragma once

// A batch Job as a role, for the kinds that are made of Jobs.

#include "kinds/common/pod_template.hpp"

namespace muster {

constexpr const char* job_name_label = "batch.kubernetes.io/job-name";
/// It is an annotation too.
constexpr const char* completion_index_label = "batch.kubernetes.io/job-completion-index";

/// What a JobSet sets where a Job's spec does not.
struct JobDefaults {
  std::string completion_mode = "NonIndexed";
  std::string restart_policy;
};

/// `job` is the Job's name. The caller heeds the fields that concern more than its pods: `successPolicy`, `suspend`,
/// `activeDeadlineSeconds` and `ttlSecondsAfterFinished`. Throws `InputError`.
RoleSpec role_from_job(JobDraft& draft, const std::string& role, const std::string& job, const Cursor& spec,
                       Injection injection, const JobDefaults& defaults = {});
/// How many pods the Job has when all are there that can be at once.
std::int64_t pods_at_once(Field spec);
/// Adds the names in DNS of an indexed Job's pods. Call this for all Jobs before the first is read.
void add_host_names(JobDraft& draft, const std::string& job, const Cursor& spec, const std::string& subdomain);

}  // namespace muster
