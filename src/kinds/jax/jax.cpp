#include "kinds/training/replica_specs.hpp"

namespace muster {
namespace {

constexpr const char* port_name = "jaxjob-port";
constexpr int default_port = 6666;

void recipe(JobDraft& draft, const Cursor& spec, const std::vector<ReplicaSpec>& specs) {
  spec.allow({"jaxReplicaSpecs", "runPolicy"});
  const ReplicaSpec& workers = specs.front();
  const Injection injection{.env = {{"PYTHONUNBUFFERED", "1"},
                                    {"COORDINATOR_ADDRESS", draft.host_of("worker", 0)},
                                    {"COORDINATOR_PORT", Reference{Reference::Kind::port, "worker", 0, port_name}},
                                    {"NUM_PROCESSES", std::to_string(workers.replicas)},
                                    {"PROCESS_ID", Reference{Reference::Kind::index}}},
                            .reach = Injection::Reach::sidecars};
  RoleSpec& role = add_role(draft, workers, injection, "Never");
  role.ports[port_name] = declared_port(workers, port_name, default_port);
  // JAX ends all of its processes when one is lost, so they can only start again together.
  role.restart.group_name = "ranks";
  draft.result.plan.until = "worker";
  apply_run_policy(draft, spec["runPolicy"]);
}

}  // namespace

namespace kinds {

std::vector<Kind> jax() {
  return {training_kind({.name = "JAXJob",
                         .replicas_key = "jaxReplicaSpecs",
                         .container = "jax",
                         .roles = {{.name = "Worker", .decides = true, .required = true}},
                         .plan = recipe})};
}

}  // namespace kinds
}  // namespace muster
