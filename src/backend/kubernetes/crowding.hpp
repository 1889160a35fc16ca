#pragma once

// A session whose pods find no room: who holds that, and whether it and another session are in each other's way.

#include "muster/runtime.hpp"

namespace muster {

class PodSet;

/// A pod's annotation with the time at which its session began.
constexpr const char* since_annotation = "muster/since";

/// Watches for replicas that find no room, until cancelled.
Task<> mind_crowding(PodSet& pods);

}  // namespace muster
