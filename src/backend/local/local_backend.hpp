#pragma once

#include "backend/backend.hpp"

namespace muster {

/// Replicas as groups of processes on this machine, with their folders under `state_folder`.
std::unique_ptr<Backend> make_local_backend(const std::string& session, const std::string& state_folder);

}  // namespace muster
