#pragma once

// Sorts a job's processes by where they are, so that the one that holds up the others stands out. It does no I/O.

#include "status/inspection.hpp"

namespace muster {

/// Processes whose main threads are at the same place.
struct StackGroup {
  /// Each is named by its member, and by its rank and process ID where those are needed.
  std::vector<std::string> processes;
  /// These three are the first one's.
  std::string command;
  /// For Python, the main thread's frames, with the innermost first. For any other program, what the kernel says.
  std::vector<std::string> frames;
  std::vector<std::vector<std::string>> other_threads;
  bool is_python = false;
};

/// Python comes first, and within that the smallest groups. Launchers such as torchrun come after their ranks.
std::vector<StackGroup> group_stacks(const Inspections& all);
JsonArray to_json(const std::vector<StackGroup>& groups);
/// The groups as text, followed by the replicas that could not be looked into.
std::string describe_stacks(const Inspections& all);

}  // namespace muster
