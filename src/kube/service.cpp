#include "kube/service.hpp"

#include <fmt/format.h>

#include "kube/api_error.hpp"
#include "kube/watch.hpp"
#include "runtime/socket.hpp"
#include "runtime/trace.hpp"

namespace muster::kube {
namespace {

std::string balancer_address(Field service) {
  for (const Field ingress : service["status"]["loadBalancer"]["ingress"].items()) {
    return ingress["hostname"].exists() ? ingress["hostname"].text() : ingress["ip"].text();
  }
  return "";
}

Task<std::string> node_address(Client& client, NodeChoice node) {
  if (!node.given.empty()) co_return node.given;
  try {
    const Json found = co_await client.get(Collection{"v1", "nodes"}.path(node.name));
    const Field external = Field(found)["status"]["addresses"].find("type", "ExternalIP")["address"];
    if (external.exists()) co_return external.text();
  } catch (const ApiError& error) {
    trace(fmt::format("using the node's internal address: {}", error.what()));
  }
  co_return node.internal;
}

Task<std::string> await_balancer(Client& client, std::string name, Notice notice) {
  std::string address;
  co_await await_object(client, {"v1", "services", client.namespace_name()}, name,
                        [&, told = false](Field service) mutable {
                          address = balancer_address(service);
                          if (address.empty() && !std::exchange(told, true))
                            notice("waiting for the Service " + name + " to get a load balancer");
                          return !address.empty();
                        });
  co_return address;
}

}  // namespace

Task<std::map<std::string, std::string>> endpoints_of(Client& client, Json service, NodeChoice node, Notice notice) {
  const Field spec = Field(service)["spec"];
  const std::string type = spec["type"].text();
  std::string host = spec["clusterIP"].text();
  if (type == "NodePort") host = co_await node_address(client, node);
  if (type == "LoadBalancer") host = co_await await_balancer(client, meta_of(service).name, notice);
  std::map<std::string, std::string> endpoints;
  for (const Field port : spec["ports"].items()) {
    endpoints[port["name"].text()] =
        join_host_port(host, static_cast<int>(port[type == "NodePort" ? "nodePort" : "port"].integer()));
  }
  co_return endpoints;
}

}  // namespace muster::kube
