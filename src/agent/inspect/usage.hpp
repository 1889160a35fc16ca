#pragma once

// What a container, or a group of processes, uses.

#include <optional>

#include "agent/inspect/processes.hpp"

namespace muster::agent {

/// Memory is in bytes.
struct Sample {
  std::uint64_t cpu_microseconds = 0;
  /// For a container it is the working set, as `kubectl top` shows it.
  std::uint64_t memory = 0;
  /// The part that the kernel cannot take back, and so kills for.
  std::uint64_t pinned_memory = 0;
  /// It is 0 if there is none.
  std::uint64_t memory_limit = 0;
};

/// From this container's cgroup, of either version. It gives nothing where that is not mounted below `root`.
std::optional<Sample> sample_container(const std::string& root = "/sys/fs/cgroup");
Sample sample_of(const std::vector<Process>& processes);
/// How many of this container's processes the kernel has killed for lack of memory.
std::uint64_t out_of_memory_kills();

/// The command that lists the GPUs, and a reader of its output.
std::vector<std::string> gpu_query();
std::vector<Gpu> read_gpus(std::string_view output);

}  // namespace muster::agent
