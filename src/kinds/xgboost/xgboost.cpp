#include "kinds/training/replica_specs.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr const char* port_name = "xgboostjob-port";
constexpr int default_port = 9999;

std::string hosts_of(const JobDraft& draft, const ReplicaSpec& workers) {
  std::vector<std::string> hosts;
  hosts.reserve(workers.replicas);
  for (int index = 0; index < workers.replicas; ++index) hosts.push_back(draft.host_of("worker", index));
  return join(hosts, ",");
}

void recipe(JobDraft& draft, const Cursor& spec, const std::vector<ReplicaSpec>& specs) {
  spec.allow({"xgbReplicaSpecs", "runPolicy"});
  const ReplicaSpec* workers = find_spec(specs, "worker");
  Injection injection{.env = {{"PYTHONUNBUFFERED", "1"},
                              {"MASTER_ADDR", draft.host_of("master", 0)},
                              {"MASTER_PORT", Reference{Reference::Kind::port, "master", 0, port_name}},
                              {"WORLD_SIZE", std::to_string(workers == nullptr ? 1 : 1 + workers->replicas)}},
                      .reach = Injection::Reach::sidecars};
  if (workers != nullptr) injection.env["WORKER_ADDRS"] = hosts_of(draft, *workers);

  for (const ReplicaSpec& each : specs) {
    const bool is_worker = &each == workers;
    injection.env["RANK"] = Reference{.kind = Reference::Kind::index, .offset = is_worker ? 1 : 0};
    // In pods all workers have the same port. On one machine they cannot, so there each is told its own.
    if (workers != nullptr)
      injection.env["WORKER_PORT"] = Reference{Reference::Kind::port, is_worker ? "" : "worker", {}, port_name};
    RoleSpec& role = add_role(draft, each, injection, "Never");
    role.ports[port_name] = declared_port(each, port_name, default_port);
    role.restart.group_name = "ranks";
    if (!is_worker) continue;
    role.hosts = {"master"};
    role.finish_within = time_to_finish;
  }
  draft.result.plan.until = "master";
  apply_run_policy(draft, spec["runPolicy"]);
}

}  // namespace

namespace kinds {

std::vector<Kind> xgboost() {
  return {training_kind(
      {.name = "XGBoostJob",
       .replicas_key = "xgbReplicaSpecs",
       .container = "xgboost",
       .roles = {{.name = "Master", .single = true, .decides = true, .required = true}, {.name = "Worker"}},
       .plan = recipe})};
}

}  // namespace kinds
}  // namespace muster
