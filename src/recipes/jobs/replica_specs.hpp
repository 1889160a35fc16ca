#pragma once

// What TFJob, PyTorchJob and MPIJob have in common.

#include "recipes/jobs/job_plan.hpp"
#include "recipes/jobs/pod_template.hpp"

namespace muster {

struct ReplicaSpec {
  /// In lower case.
  std::string role;
  int replicas = 1;
  Cursor at;
  /// The one that runs the program.
  Cursor container;
};

/// The roles that a family knows, as its operator spells them. The one that decides comes before the workers.
std::vector<std::string> role_names(JobKind::Family family);
/// The roles that have replicas. Throws `InputError` for what the operator's webhook would refuse.
std::vector<ReplicaSpec> read_replica_specs(const JobKind& kind, const Cursor& spec);
const ReplicaSpec* find_spec(const std::vector<ReplicaSpec>& specs, std::string_view role);
/// The container's port of that name.
int declared_port(const ReplicaSpec& spec, const std::string& name, int fallback);

/// Adds a role with the operator's labels and a Service for each replica. The reference lasts until the next is added.
RoleSpec& add_role(JobDraft& draft, const ReplicaSpec& spec, Injection injection, const std::string& default_restart);
/// For when all roles have been added.
void apply_run_policy(JobDraft& draft, const Cursor& policy);

}  // namespace muster
