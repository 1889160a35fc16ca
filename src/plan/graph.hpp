#pragma once

// Questions about how a plan's roles and tasks relate.

#include <optional>
#include <string>
#include <vector>

#include "muster/plan.hpp"

namespace muster {

const RoleSpec* find_role(const Plan& plan, std::string_view name);
const TaskSpec* find_task(const Plan& plan, std::string_view name);

/// How many times it runs at once: a role's replicas, as many for an `each` task, and 1 for other tasks.
int width_of(const Plan& plan, std::string_view name);
const Ports& ports_of(const Plan& plan, std::string_view name);
/// What must be ready before it starts: its `after`, a role's `hosts` and `after_success`, and a task's role.
std::vector<std::string> prerequisites_of(const Plan& plan, std::string_view name);

/// Whether its replicas run no program, and wait for tasks.
bool is_idle(const RoleSpec& role);
/// The member whose lines matter most: the one that `until` names, or the first of them.
std::string chief_of(const Plan& plan);
/// How many GPUs all replicas ask for.
std::int64_t gpus_of(const Plan& plan);

/// A role or task, or one replica of it.
struct Target {
  std::string name;
  std::optional<int> replica;
};
/// Reads `worker` or `worker-1`; empty if the plan has no such thing.
std::optional<Target> find_target(const Plan& plan, std::string_view text);

/// What a reference in one of the values of `holder` points to. The plan must be valid.
Target target_of(const Plan& plan, const Reference& reference, const std::string& holder);

/// A value, and its key below its role or task.
struct KeyedValue {
  std::string key;
  const Value* value;
};
std::vector<KeyedValue> values_of(const Plan& plan, std::string_view name);

/// `<session>-<role>-<index>`, unless the role names its pods in a way of its own.
std::string pod_name(const std::string& session, const RoleSpec& role, int index);
/// The pod's name in DNS, within its namespace.
std::string pod_host(const std::string& session, const RoleSpec& role, int index);
/// Whether some of its replicas get their pods only when other replicas have ended.
bool follows_an_end(const RoleSpec& role);
const std::string& main_container_name(const RoleSpec& role);

/// One Service of an exposed role or task.
struct ServicePlan {
  std::string name;
  Exposure exposure;
  /// It leads to this role's pods, or to one of them.
  std::string role;
  std::optional<int> replica;
  std::vector<std::pair<std::string, int>> ports;
  /// What its endpoints are listed under: `worker`, or `worker-1`.
  std::string subject;
};
std::vector<ServicePlan> services_of(const Plan& plan, const std::string& name);

/// The same policy, for restarts in place. Those do not wait, unless a back-off has been chosen.
Restart made_in_place(Restart policy);

}  // namespace muster
