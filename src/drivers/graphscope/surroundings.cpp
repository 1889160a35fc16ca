#include "drivers/graphscope/surroundings.hpp"

#include <fmt/format.h>

#include "kube/service.hpp"
#include "kube/watch.hpp"

namespace muster::graphscope {

using namespace std::chrono_literals;

Surroundings::Surroundings(kube::Config config, kube::Notice notice)
    : notice_(std::move(notice)), client_(std::move(config), notice_, 30s) {}

Task<> Surroundings::check_shared_vineyard(Settings& settings) {
  const std::string name = settings.shared_vineyard;
  const bool old = settings.era == Era::v0_13;
  if (name.empty() ||
      co_await client_.find(
          kube::Collection{"apps/v1", old ? "daemonsets" : "deployments", client_.namespace_name()}.path(name)))
    co_return;
  if (!old)
    throw InputError(
        fmt::format("vineyard.deployment_name: there is no Deployment \"{}\"; deploy it with vineyardctl first", name));
  notice_(fmt::format("there is no DaemonSet \"{}\", so each pod gets a vineyard sidecar", name));
  settings.shared_vineyard.clear();
}

Task<std::string> Surroundings::endpoint_of(std::string service, std::string pod, std::string node_address) {
  const Json found = co_await client_.get(kube::Collection{"v1", "services", client_.namespace_name()}.path(service));
  const Json engine = co_await client_.get(kube::pods(client_.namespace_name()).path(pod));
  const kube::NodeChoice node{node_address, Field(engine)["spec"]["nodeName"].text(),
                              Field(engine)["status"]["hostIP"].text()};
  const auto endpoints = co_await kube::endpoints_of(client_, found, node, notice_);
  if (endpoints.empty()) throw Error("the Service " + service + " has no ports");
  co_return endpoints.begin()->second;
}

Task<bool> Surroundings::remove(kube::Collection collection, std::string name, std::optional<Duration> wait) {
  try {
    const std::optional<Json> found = name.empty() ? std::nullopt : co_await client_.find(collection.path(name));
    if (!found) co_return true;
    const std::string uid = kube::meta_of(*found).uid;
    co_await client_.remove(collection.path(name), {.uid = uid});
    if (!wait || co_await with_timeout(*wait, kube::await_removal(client_, collection, name, uid))) co_return true;
    throw Error("it is still there after " + format_duration(*wait));
  } catch (const Error& error) {
    notice_(fmt::format("cannot remove {}/{}: {}", collection.plural, name, error.what()));
  }
  co_return false;
}

Task<bool> Surroundings::remove_services(std::vector<std::string> names) {
  bool all = true;
  for (const std::string& name : names)
    all = co_await remove({"v1", "services", client_.namespace_name()}, name, {}) && all;
  co_return all;
}

Task<bool> Surroundings::remove_coordinator(Settings settings) {
  std::optional<Duration> wait;
  if (settings.wait_for_deletion) wait = settings.timeout == 0s ? Duration::max() : settings.timeout;
  // The stock client's ClusterRole names the wrong API group, so this is often denied.
  if (settings.delete_namespace && co_await remove({"v1", "namespaces"}, client_.namespace_name(), wait))
    co_return true;
  // The Deployment goes last, since this process may go with it.
  const bool service_gone = co_await remove_services({settings.coordinator_service});
  co_return co_await remove({"apps/v1", "deployments", client_.namespace_name()}, settings.coordinator_deployment,
                            wait) &&
      service_gone && !settings.delete_namespace;
}

}  // namespace muster::graphscope
