#include "session/dry_run.hpp"

#include "backend/kubernetes/manifests.hpp"
#include "plan/document.hpp"
#include "runtime/text.hpp"

namespace muster {

std::string describe_plan(LiveGraph& graph, const SessionOptions& options) {
  const Plan& plan = graph.plan();
  const Ownership owner{.session = plan.name,
                        .namespace_name = options.namespace_name,
                        .labels = plan.labels,
                        .annotations = plan.annotations,
                        .anchor_uid = dry_run_uid};
  std::vector<std::string> documents;
  const auto add = [&](JsonObject object) { documents.push_back(to_yaml(Json(std::move(object)))); };
  if (!options.local) {
    add(anchor_manifest(owner, options.lease, {}));
    add(headless_service_manifest(owner));
  }
  const auto add_services = [&](const std::string& unit) {
    for (const ServicePlan& service : services_of(plan, unit)) {
      if (!options.local) add(exposed_service_manifest(owner, service));
    }
  };
  for (const TaskSpec& task : plan.tasks) add_services(task.name);
  for (const RoleSpec& role : plan.roles) {
    add_services(role.name);
    const Unit& unit = *graph.unit(role.name);
    for (const Instance& instance : unit.instances) {
      const ReplicaRequest request{role, instance.index, graph.evaluator(unit, instance.index)};
      const Command command = command_of(request, role.main);
      add(options.local ? JsonObject{{"replica", instance.member.name},
                                     {"command", json_array(command.argv)},
                                     {"env", json_object(command.env)}}
                        : pod_manifest(owner, request));
    }
  }
  return join(documents, "---\n");
}

}  // namespace muster
