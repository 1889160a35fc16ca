#include "jobs/inspect/dashboard.hpp"

#include <fmt/core.h>

#include "jobs/jobs.hpp"
#include "runtime/socket.hpp"

namespace muster {
namespace {

constexpr const char* dashboard = "kubernetes-dashboard";

Field first(Field list) { return list.items().empty() ? list[""] : list.items().front(); }

std::string at(Field host, Field port) { return join_host_port(host.text(), static_cast<int>(port.integer())); }

/// The address of its load balancer, or else of a node port, or else of its first pod. It is empty without any of them.
Task<std::string> address_of(kube::Client& client, Field service) {
  const Field port = first(service["spec"]["ports"]);
  const Field balancer = first(service["status"]["loadBalancer"]["ingress"]);
  if (balancer.exists()) co_return at(balancer[balancer["hostname"].exists() ? "hostname" : "ip"], port["port"]);
  if (port["nodePort"].exists()) {
    const Json nodes = co_await client.look("/api/v1/nodes?limit=1");
    for (const char* type : {"ExternalIP", "InternalIP"}) {
      const Field host = first(Field(nodes)["items"])["status"]["addresses"].find("type", type)["address"];
      if (host.exists()) co_return at(host, port["nodePort"]);
    }
  }
  const kube::Collection slices{"discovery.k8s.io/v1", "endpointslices", kube::meta_of(service).namespace_name};
  const Json found = co_await client.look(
      http::with_query(slices.path(), {{"labelSelector", fmt::format("kubernetes.io/service-name={}", dashboard)}}));
  for (const Field slice : Field(found)["items"].items()) {
    const Field host = first(first(slice["endpoints"])["addresses"]);
    if (host.exists()) co_return at(host, first(slice["ports"])["port"]);
  }
  co_return "";
}

}  // namespace

Task<std::string> dashboard_link(kube::Client& client, kube::ContainerRef container) {
  const std::vector<std::string> places{client.namespace_name(), "arena-system", "kube-system", dashboard};
  for (const std::string& place : places) {
    const Json service = co_await client.look(kube::Collection{"v1", "services", place}.path(dashboard));
    const std::string address = service.is_null() ? "" : co_await address_of(client, service);
    if (address.empty()) continue;
    const std::int64_t port = first(Field(service)["spec"]["ports"])["port"].integer();
    co_return fmt::format("{0}://{1}/#!/log/{2}/{3}/{4}?namespace={2}", port == 443 || port == 8443 ? "https" : "http",
                          address, container.namespace_name, container.pod, container.container);
  }
  throw NotFound(fmt::format("no Service {} with an address can be seen in {}", dashboard, join(places, ", ")));
}

}  // namespace muster
