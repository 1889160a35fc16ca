#pragma once

#include "kube/client.hpp"

namespace muster {

struct NodeGpus {
  std::string name;
  std::string address;
  std::string roles;
  std::string status;
  std::int64_t gpus = 0;
  /// How many its pods hold, in all namespaces and whoever has made them.
  std::int64_t gpus_allocated = 0;
};

Task<std::vector<NodeGpus>> list_node_gpus(kube::Client& client);

}  // namespace muster
