#pragma once

// What the recipes of the training operator's kinds have in common.

#include "kinds/common/job_plan.hpp"
#include "kinds/common/pod_template.hpp"
#include "kinds/training/training.hpp"

namespace muster {

constexpr const char* replica_index_label = "training.kubeflow.org/replica-index";
constexpr const char* job_role_label = "training.kubeflow.org/job-role";

struct ReplicaSpec {
  /// Its name in lower case.
  std::string role;
  int replicas = 1;
  Cursor at;
  /// The container that runs the program.
  Cursor container;
};

/// The roles that have replicas. Throws `InputError` for what the operator's webhook would refuse.
std::vector<ReplicaSpec> read_replica_specs(const Training& kind, const Cursor& spec);
const ReplicaSpec* find_spec(const std::vector<ReplicaSpec>& specs, std::string_view role);
/// The number of the container's port of that name.
int declared_port(const ReplicaSpec& spec, const std::string& name, int fallback);

/// Adds a role with the operator's labels and a Service for each replica. The reference lasts until the next is added.
RoleSpec& add_role(JobDraft& draft, const ReplicaSpec& spec, Injection injection, const std::string& default_restart);
/// The time after the chief's success for replicas that may have real work left. It is short where the operator would
/// stop them.
std::chrono::seconds time_for_ranks(const Cursor& spec);
/// Call this once all roles have been added and `until` is set.
void apply_run_policy(JobDraft& draft, const Cursor& policy);

}  // namespace muster
