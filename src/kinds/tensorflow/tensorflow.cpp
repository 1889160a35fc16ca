#include <fmt/core.h>

#include "kinds/training/replica_specs.hpp"

namespace muster {
namespace {

constexpr const char* port_name = "tfjob-port";
constexpr int default_port = 2222;

Value cluster_of(const JobDraft& draft, const std::vector<ReplicaSpec>& specs) {
  const std::string domain = draft.place.local ? "" : "." + draft.place.namespace_name + ".svc";
  std::map<std::string, std::vector<Value>> addresses;
  for (const ReplicaSpec& each : specs) {
    for (int index = 0; index < each.replicas; ++index) {
      addresses[each.role].push_back(Value::json_string(Value::join(
          {draft.host_of(each.role, index) + domain, Reference{Reference::Kind::port, each.role, index, port_name}},
          ":")));
    }
  }
  std::vector<Value> roles;
  roles.reserve(addresses.size());
  for (const auto& [role, list] : addresses)
    roles.push_back(Value::join({"\"" + role + "\":[", Value::join(list, ","), "]"}));
  return Value::join(roles, ",");
}

void recipe(JobDraft& draft, const Cursor& spec, const std::vector<ReplicaSpec>& specs) {
  spec.allow({"tfReplicaSpecs", "runPolicy", "successPolicy", "enableDynamicWorker", "cleanPodPolicy"});
  refuse_if_given(spec["enableDynamicWorker"], "since its size is fixed");
  const bool has_servers = find_spec(specs, "ps") != nullptr;
  const bool all_workers = spec["successPolicy"] && spec["successPolicy"].choice({"", "AllWorkers"}) == 1;
  std::string& until = draft.result.plan.until;
  until = all_workers ? "worker" : "worker-0";
  for (const char* chief : {"chief", "master"}) {
    if (find_spec(specs, chief) != nullptr) until = chief;
  }

  const Value cluster = cluster_of(draft, specs);
  for (const ReplicaSpec& each : specs) {
    Injection injection;
    if (specs.size() > 1 || each.replicas > 1) {
      injection.env["TF_CONFIG"] =
          Value::join({R"({"cluster":{)", cluster, R"(},"task":{"type":")" + each.role + R"(","index":)",
                       Reference{Reference::Kind::index}, R"(},"environment":"cloud"})"});
    }
    RoleSpec& role = add_role(draft, each, injection, "Never");
    role.ports[port_name] = declared_port(each, port_name, default_port);
    // Without parameter servers, each step needs every rank.
    if (!has_servers && each.role != "evaluator") role.restart.group_name = "ranks";
    const bool may_serve = has_servers && each.role == "worker" && !until.starts_with("worker");
    if (each.role != "ps") role.finish_within = may_serve ? time_for_servers : time_to_finish;
    if (each.role == "evaluator") role.finish_within = time_for_ranks(spec);
  }
  apply_run_policy(draft, spec["runPolicy"]);
}

}  // namespace

namespace kinds {

std::vector<Kind> tensorflow() {
  return {training_kind({.name = "TFJob",
                         .replicas_key = "tfReplicaSpecs",
                         .container = "tensorflow",
                         .roles = {{.name = "Chief", .single = true, .decides = true},
                                   {.name = "Master", .single = true, .decides = true},
                                   {.name = "PS", .serves = true},
                                   {.name = "Worker", .decides = true},
                                   {.name = "Evaluator", .may_finish_late = true}},
                         .plan = recipe})};
}

}  // namespace kinds
}  // namespace muster
