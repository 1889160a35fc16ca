#include <fmt/core.h>

#include "kinds/training/replica_specs.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr const char* port_name = "pytorchjob-port";
constexpr int default_port = 23456;

Reference port_of(const std::string& role) { return {Reference::Kind::port, role, 0, port_name}; }

void add_master_variables(const JobDraft& draft, int world_size, Variables& env) {
  env["MASTER_ADDR"] = env["PET_MASTER_ADDR"] = draft.host_of("master", 0);
  env["MASTER_PORT"] = env["PET_MASTER_PORT"] = port_of("master");
  env["WORLD_SIZE"] = std::to_string(world_size);
}

/// An elastic job runs with the replicas that it names. torchrun still copes with one that is lost and comes back.
void add_elastic_variables(JobDraft& draft, const Cursor& at, const ReplicaSpec* worker, int pods, Variables& env) {
  at.allow({"minReplicas", "maxReplicas", "maxRestarts", "metrics", "nProcPerNode", "rdzvBackend", "rdzvConf",
            "rdzvHost", "rdzvId", "rdzvPort", "standalone"});
  refuse_if_given(at["metrics"], "since it does not scale by itself");
  if (worker == nullptr) at.fail("an elastic job needs a Worker");
  const int most = count_at(at["maxReplicas"], count_at(at["minReplicas"], worker->replicas, 1), 1);
  const int least = count_at(at["minReplicas"], most, 1);
  env["PET_NNODES"] = fmt::format("{}:{}", least, most);
  if (pods > most) {
    draft.note(
        fmt::format("warning: the job has {0} pods, but its elasticPolicy lets only {1} join, so {2} will be left out; "
                    "set maxReplicas to {0}{3}",
                    pods, most, counted(pods - most, "pod"), pods > worker->replicas ? ", or remove the Master" : ""));
  } else if (pods < least) {
    draft.note(fmt::format("warning: the job has {}, but its elasticPolicy waits for {}; lower minReplicas",
                           counted(pods, "pod"), least));
  }
  env["PET_RDZV_BACKEND"] = at["rdzvBackend"].text_or("c10d");
  const Value port = at["rdzvPort"] ? Value(at["rdzvPort"].text()) : port_of("worker");
  env["PET_RDZV_ENDPOINT"] = Value::join({at["rdzvHost"].text_or(draft.host_of("worker", 0)), port}, ":");
  for (const auto& [key, name] : {std::pair{"maxRestarts", "PET_MAX_RESTARTS"},
                                  {"nProcPerNode", "PET_NPROC_PER_NODE"},
                                  {"rdzvId", "PET_RDZV_ID"}}) {
    if (at[key]) env[name] = at[key].text();
  }
  std::vector<std::string> settings;
  for (const Cursor& item : at["rdzvConf"].items())
    settings.push_back(item.require("key").text() + "=" + item["value"].text_or(""));
  if (!settings.empty()) env["PET_RDZV_CONF"] = join(settings, ",");
  if (at["standalone"].flag()) env["PET_STANDALONE"] = "";
}

void recipe(JobDraft& draft, const Cursor& spec, const std::vector<ReplicaSpec>& specs) {
  spec.allow({"pytorchReplicaSpecs", "runPolicy", "nprocPerNode", "elasticPolicy", "cleanPodPolicy"});
  const bool has_master = find_spec(specs, "master") != nullptr;
  const Cursor elastic = spec["elasticPolicy"];
  int nodes = 0;
  for (const ReplicaSpec& each : specs) nodes += each.replicas;
  const std::string processes = spec["nprocPerNode"].text_or("auto");
  const std::int64_t per_node = parse_integer(processes).value_or(1);
  if (per_node < 1 || per_node > 4096) spec["nprocPerNode"].fail("it must be between 1 and 4096, or auto, cpu or gpu");

  Injection injection{
      .env = {{"PYTHONUNBUFFERED", "1"}, {"PET_NNODES", std::to_string(nodes)}, {"PET_NPROC_PER_NODE", processes}},
      .reach = Injection::Reach::sidecars};
  if (has_master) add_master_variables(draft, nodes * static_cast<int>(per_node), injection.env);
  if (elastic) add_elastic_variables(draft, elastic, find_spec(specs, "worker"), nodes, injection.env);

  for (const ReplicaSpec& each : specs) {
    const bool follows_master = has_master && each.role == "worker";
    if (has_master)
      injection.env["RANK"] = injection.env["PET_NODE_RANK"] =
          Reference{.kind = Reference::Kind::index, .offset = follows_master ? 1 : 0};
    RoleSpec& role = add_role(draft, each, injection, "OnFailure");
    role.ports[port_name] = declared_port(each, port_name, default_port);
    if (!elastic) role.restart.group_name = "ranks";
    if (elastic["minReplicas"] && each.role == "worker")
      role.min_ready = std::min(each.replicas, elastic["minReplicas"].integer());
    if (elastic && !has_master) role.finish_within = time_for_ranks(spec);
    if (!follows_master) continue;
    role.hosts = {"master"};
    role.finish_within = time_for_ranks(spec);
  }
  draft.result.plan.until = has_master ? "master" : "worker";
  draft.result.plan.until_any = elastic && !has_master;
  apply_run_policy(draft, spec["runPolicy"]);
}

}  // namespace

namespace kinds {

std::vector<Kind> pytorch() {
  return {training_kind({.name = "PyTorchJob",
                         .replicas_key = "pytorchReplicaSpecs",
                         .container = "pytorch",
                         .roles = {{.name = "Master", .single = true, .decides = true},
                                   {.name = "Worker", .decides = true, .may_finish_late = true}},
                         .plan = recipe})};
}

}  // namespace kinds
}  // namespace muster
