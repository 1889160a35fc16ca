#pragma once

#include "kube/pod_logs.hpp"

namespace muster {

/// The address of a container's log in the Kubernetes dashboard. Throws `NotFound` if the cluster has none.
Task<std::string> dashboard_link(kube::Client& client, kube::ContainerRef container);

}  // namespace muster
