#include "kinds/training/replica_specs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

Cursor main_container(const Training& kind, const Cursor& spec, const Cursor& role) {
  const Cursor containers = role.require("template").require("spec").require("containers");
  const std::string wanted = spec["mainContainer"].text_or(kind.container);
  std::optional<Cursor> found;
  for (const Cursor& container : containers.items()) {
    if (!found && container["name"].text_or("") == wanted) found = container;
  }
  if (!found && kind.container.empty() && !containers.items().empty()) found = containers.items().front();
  if (!found)
    containers.fail(kind.container.empty() ? "there must be a container"
                                           : fmt::format("a {} needs a container named \"{}\"", kind.name, wanted));
  return *found;
}

void apply_scheduling(JobDraft& draft, const Cursor& at) {
  at.allow({"minAvailable", "minResources", "queue", "priorityClass", "scheduleTimeoutSeconds"});
  if (count_at(at["minAvailable"], 0) > 0) draft.result.plan.min_available = at["minAvailable"].integer();
  draft.result.plan.min_resources = at["minResources"].text_map();
  if (at["scheduleTimeoutSeconds"]) draft.result.timeout.emplace(count_at(at["scheduleTimeoutSeconds"], 0));
  for (RoleSpec& role : draft.result.plan.roles) {
    if (at["queue"]) role.pod.annotations[volcano_queue] = at["queue"].text();
    if (!at["priorityClass"]) continue;
    Json overlay = JsonObject{{"priorityClassName", at["priorityClass"].text()}};
    merge_overlay(overlay, parse_json(role.pod.overlay).value_or(JsonObject()));
    role.pod.overlay = to_json_text(overlay);
  }
}

}  // namespace

std::vector<ReplicaSpec> read_replica_specs(const Training& kind, const Cursor& spec) {
  const Cursor all = spec.require(kind.replicas_key);
  std::vector<ReplicaSpec> specs;
  for (const Cursor& entry : all.entries()) {
    const TrainingRole* known = kind.find_role(entry.key());
    if (known == nullptr)
      entry.fail(fmt::format("unknown role \"{}\"; {}", entry.key(), suggest(entry.key(), kind.role_names())));
    entry.allow({"replicas", "restartPolicy", "template"});
    check_amounts(entry["template"]["spec"]);
    const std::string role = lower_case(entry.key());
    const int replicas = count_at(entry["replicas"], 1);
    const int most = known->single ? 1 : most_replicas;
    if (replicas > most) entry["replicas"].fail(fmt::format("this role can have at most {}", most));
    if (find_spec(specs, role) != nullptr) entry.fail("this role is given twice");
    if (replicas > 0) specs.push_back({role, replicas, entry, main_container(kind, spec, entry)});
  }
  const TrainingRole* chief = nullptr;
  for (const TrainingRole& role : kind.roles) {
    const bool is_there = find_spec(specs, lower_case(role.name)) != nullptr;
    if (role.required && !is_there) all.fail(fmt::format("this {} needs a {}", kind.name, role.name));
    if (!is_there || !role.decides) continue;
    if (chief != nullptr && role.single) all.fail(fmt::format("give a {} or a {}, not both", chief->name, role.name));
    if (chief == nullptr) chief = &role;
  }
  if (chief == nullptr) all.fail("no role here can finish the job; add a Worker");
  return specs;
}

const ReplicaSpec* find_spec(const std::vector<ReplicaSpec>& specs, std::string_view role) {
  const auto found =
      std::find_if(specs.begin(), specs.end(), [&](const ReplicaSpec& spec) { return spec.role == role; });
  return found == specs.end() ? nullptr : &*found;
}

int declared_port(const ReplicaSpec& spec, const std::string& name, int fallback) {
  return named_ports(spec.container).emplace(name, fallback).first->second;
}

RoleSpec& add_role(JobDraft& draft, const ReplicaSpec& spec, Injection injection, const std::string& default_restart) {
  injection.container = spec.container.require("name").text();
  injection.pod.labels.insert({{"training.kubeflow.org/job-name", draft.job.name},
                               {"training.kubeflow.org/operator-name", draft.job.kind->type + "-controller"},
                               {"training.kubeflow.org/replica-type", spec.role}});
  injection.pod.replica_labels.emplace(replica_index_label, Reference{Reference::Kind::index});
  RoleSpec role = role_from_template(draft, spec.role, spec.at["template"], injection);
  role.replicas = spec.replicas;
  role.expose = {{.type = "Headless", .per_replica = true, .unready = true}};
  // In the order of `Restart::When`.
  const std::vector<std::string> policies{"Never", "OnFailure", "Always", "ExitCode"};
  const std::size_t policy = spec.at["restartPolicy"]
                                 ? spec.at["restartPolicy"].choice(policies)
                                 : std::find(policies.begin(), policies.end(), default_restart) - policies.begin();
  role.restart = {.when = static_cast<Restart::When>(policy), .limit = endless_restarts};
  return draft.result.plan.roles.emplace_back(std::move(role));
}

std::chrono::seconds time_for_ranks(const Cursor& spec) {
  const std::string policy = spec["runPolicy"]["cleanPodPolicy"].text_or(spec["cleanPodPolicy"].text_or("None"));
  return policy == "None" ? time_for_late_work : time_to_finish;
}

void apply_run_policy(JobDraft& draft, const Cursor& policy) {
  policy.allow({"activeDeadlineSeconds", "backoffLimit", "cleanPodPolicy", "managedBy", "schedulingPolicy", "suspend",
                "ttlSecondsAfterFinished"});
  apply_lifetime(draft, policy);
  refuse_other_manager(policy["managedBy"], "kubeflow.org/");
  Plan& plan = draft.result.plan;
  const std::string chief = chief_of(plan);
  for (RoleSpec& role : plan.roles) {
    if (replica_name(role.name, 0) == chief) role.pod.labels_of_first[job_role_label] = "master";
    // A worker that has finished must not take its group back to the start.
    const bool follows = !role.restart.group_name.empty() && role.name != plan.until;
    if (follows && role.restart.when == Restart::When::always) role.restart.when = Restart::When::on_failure;
  }
  if (policy["backoffLimit"]) plan.restart_limit = count_at(policy["backoffLimit"], 0);
  apply_scheduling(draft, policy["schedulingPolicy"]);
}

}  // namespace muster
