#pragma once

#include "backend/backend.hpp"

namespace muster {

/// Replicas as groups of processes on this machine, with their folders in the state folder.
std::unique_ptr<Backend> make_local_backend(const std::string& session, const SessionOptions& options);

}  // namespace muster
