// The shell script that wraps a replica's program where Kubernetes alone cannot do what the role asks. It does no I/O.
#pragma once

#include <string>
#include <vector>

#include "process/process.hpp"

namespace muster {

struct Entrypoint {
  std::vector<std::string> argv;
  /// A script for the preStop hook. It is empty unless a hook is needed to signal the program.
  std::string stop_script;
};

/// Runs `command`; if that is empty, the image's entrypoint for a role with `args`, and otherwise nothing. With
/// `linger`, the container outlives a program that has written much, until `end_lingering` runs in it or ten seconds
/// have passed.
Entrypoint entrypoint_of(const RoleSpec& role, const Command& command, bool linger);

std::vector<std::string> idle_command();
/// Lets the program of a role with files start.
Command open_gate();
/// Ends a container that lingers. Run it once the log has shown both end markers that follow the program's output.
Command end_lingering();

/// Whether a node's `containerRuntimeVersion` drops output that is still in its pipes when a container exits.
bool drops_last_output(std::string_view runtime);

}  // namespace muster
