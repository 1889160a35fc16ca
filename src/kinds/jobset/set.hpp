#pragma once

// What a JobSet has in common with the kinds that become one.

#include "kinds/batch/job_role.hpp"

namespace muster {

/// The key of one of JobSet's labels.
inline std::string set_key(const std::string& name) { return "jobset.sigs.k8s.io/" + name; }
/// The role that stands for one of the `count` Jobs of a replicated Job.
std::string role_of_job(const std::string& replicated_job, int index, int count);

/// What is to be added to the pods of the replicated Job of that name.
using InjectionFor = std::function<Injection(const std::string& replicated_job)>;
/// `annotations` are the set's own. Throws `InputError`.
void plan_set(JobDraft& draft, const Cursor& spec, const Labels& annotations, const InjectionFor& injection_for);

/// The pod's place in the set of that name, if it is one of its pods.
std::optional<JobPod> claim_for_set(const std::string& set, const kube::Pod& pod, std::string_view main = "");

}  // namespace muster
