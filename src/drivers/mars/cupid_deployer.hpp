#pragma once

#include "kube/client.hpp"
#include "recipes/mars/cupid.hpp"

namespace muster::mars {

/// Creates the cluster as standing objects, and waits until its pods are ready. Returns their addresses by part.
/// Each controller is also written to `pod_<name>.json` in the working folder, without the user's variables.
/// On a failure, a timeout or cancellation, it removes what it has created and nothing else. Zero means no timeout.
Task<Labels> deploy(kube::Client& client, Cupid cupid, Duration timeout, kube::Notice notice);

}  // namespace muster::mars
