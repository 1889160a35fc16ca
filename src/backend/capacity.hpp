#pragma once

// Counts the most connections and descriptors that a session holds open at one time.

#include <cstddef>

#include "muster/plan.hpp"

namespace muster {

/// Each is a connection to the API server, and a stream from there to a kubelet.
constexpr std::size_t most_streams = 10000;

/// The containers of all replicas. Where pods cannot reach each other, each has a connection of its own.
std::size_t containers_of(const Plan& plan);
/// The same, and the commands that run in them, if all tasks run at once.
std::size_t programs_of(const Plan& plan);

/// Throws `InputError` if this process may not open that many descriptors besides those that muster itself needs.
void require_descriptors(std::size_t for_programs);

}  // namespace muster
