#pragma once

#include "backend/backend.hpp"

namespace muster {

/// Replicas as groups of processes on this machine, with their folders in the state folder.
std::unique_ptr<Backend> make_local_backend(const Plan& plan, const SessionOptions& options, BackendListener listener);

}  // namespace muster
