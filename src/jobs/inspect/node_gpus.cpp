#include "jobs/inspect/node_gpus.hpp"

#include "kube/pod.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {

std::string roles_of(Field node) {
  constexpr std::string_view prefix = "node-role.kubernetes.io/";
  std::vector<std::string> roles;
  for (const auto& [key, value] : kube::meta_of(node).labels) {
    if (key.starts_with(prefix)) roles.push_back(key.substr(prefix.size()));
  }
  return join(roles, ",");
}

}  // namespace

Task<std::vector<NodeGpus>> list_node_gpus(kube::Client& client) {
  const kube::Listing nodes = co_await client.list({"v1", "nodes"}, {});
  const kube::Listing pods =
      co_await client.list(kube::pods(""), {{"fieldSelector", "status.phase!=Succeeded,status.phase!=Failed"}});
  std::map<std::string, std::int64_t> held;
  for (const Field object : pods.items) {
    const kube::Pod pod = kube::read_pod(object);
    held[pod.node] += pod.gpus_allocated();
  }
  std::vector<NodeGpus> rows;
  for (const Field node : nodes.items) {
    const std::string name = kube::meta_of(node).name;
    const std::string health = kube::Conditions(node)["Ready"].holds() ? "Ready" : "NotReady";
    rows.push_back({name, node["status"]["addresses"].find("type", "InternalIP")["address"].text(), roles_of(node),
                    node["spec"]["unschedulable"].is_true() ? health + ",SchedulingDisabled" : health,
                    count_gpus(node["status"]["allocatable"].text_map()), held[name]});
  }
  co_return rows;
}

}  // namespace muster
