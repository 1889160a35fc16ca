#pragma once

#include "kube/client.hpp"
#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// The objects around a GraphScope session that are not muster's own.
class Surroundings {
 public:
  Surroundings(kube::Config config, kube::Notice notice);

  /// Asks the cluster once. If the DaemonSet does not exist, sidecars take its place. Other failures throw.
  Task<> check_shared_vineyard(Settings& settings);
  /// The address of a Service that exists already. A NodePort is reached through the node of `pod`.
  Task<std::string> endpoint_of(std::string service, std::string pod, std::string node_address);

  /// Each of these goes on past failures, which it reports, and returns whether there were none.
  Task<bool> remove_services(std::vector<std::string> names);
  /// Removes the coordinator's Service and Deployment, or its namespace.
  Task<bool> remove_coordinator(Settings settings);

 private:
  Task<bool> remove(kube::Collection collection, std::string name, std::optional<Duration> wait);

  kube::Notice notice_;
  kube::Client client_;
};

}  // namespace muster::graphscope
