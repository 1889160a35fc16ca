#include "jobs/node_gpus.hpp"

#include "jobs/job_pods.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {

std::string roles_of(Field node) {
  constexpr std::string_view prefix = "node-role.kubernetes.io/";
  std::vector<std::string> roles;
  for (const auto& [key, value] : node["metadata"]["labels"].text_map()) {
    if (key.starts_with(prefix)) roles.push_back(key.substr(prefix.size()));
  }
  return join(roles, ",");
}

}  // namespace

Task<JsonArray> list_node_gpus(kube::Client& client) {
  const kube::Listing nodes = co_await client.list({"v1", "nodes"}, {});
  const kube::Listing pods =
      co_await client.list(kube::pods(""), {{"fieldSelector", "status.phase!=Succeeded,status.phase!=Failed"}});
  std::map<std::string, std::int64_t> held;
  for (const Field pod : pods.items) held[pod["spec"]["nodeName"].text()] += gpus_allocated(pod);
  JsonArray rows;
  for (const Field node : nodes.items) {
    const std::string name = node["metadata"]["name"].text();
    const std::string health =
        node["status"]["conditions"].find("type", "Ready")["status"].text() == "True" ? "Ready" : "NotReady";
    rows.emplace_back(
        JsonObject{{"name", name},
                   {"address", node["status"]["addresses"].find("type", "InternalIP")["address"].text()},
                   {"roles", roles_of(node)},
                   {"status", node["spec"]["unschedulable"].is_true() ? health + ",SchedulingDisabled" : health},
                   {"gpus", count_gpus(node["status"]["allocatable"].text_map())},
                   {"gpus_allocated", held[name]}});
  }
  co_return rows;
}

}  // namespace muster
