#pragma once

// Parts of a plan as the fields of a pod, for the backend and for recipes that write standing objects.

#include "muster/plan.hpp"
#include "runtime/json.hpp"

namespace muster {

JsonObject pod_volume(const Volume& volume);
JsonObject volume_mount(const Volume& volume);
/// An `affinity`.
JsonObject avoid_nodes(const std::vector<std::string>& nodes);
/// A `lifecycle`.
JsonObject pre_stop_hook(const std::vector<std::string>& command);

}  // namespace muster
