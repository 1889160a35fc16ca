#pragma once

#include "kube/client.hpp"

namespace muster {

/// Each node's GPUs: how many it offers, and how many its pods hold, in all namespaces and whoever made them.
Task<JsonArray> list_node_gpus(kube::Client& client);

}  // namespace muster
