#pragma once

#include "kube/client.hpp"

namespace muster::kube {

/// The node through which a NodePort is reached.
struct NodeChoice {
  /// The user's own choice, which outranks the rest.
  std::string given;
  /// Its external address is used if that can be read, and else `internal`.
  std::string name;
  std::string internal;
};

/// Where a Service of any type is reached: `host:port` by port name. It waits for a load balancer, until cancelled.
Task<std::map<std::string, std::string>> endpoints_of(Client& client, Json service, NodeChoice node, Notice notice);

}  // namespace muster::kube
