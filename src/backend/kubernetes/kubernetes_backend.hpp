#pragma once

#include "backend/backend.hpp"

namespace muster {

/// Replicas as pods. It reads no kubeconfig before `claim`, so a dry run needs none. `options` must outlive it.
std::unique_ptr<Backend> make_kubernetes_backend(const Plan& plan, const SessionOptions& options,
                                                 BackendListener listener);

}  // namespace muster
