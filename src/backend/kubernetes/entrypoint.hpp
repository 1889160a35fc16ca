// The shell that stands before a replica's program, where Kubernetes alone cannot do what the role asks. No I/O.
#pragma once

#include <string>
#include <vector>

#include "process/process.hpp"

namespace muster {

struct Entrypoint {
  std::vector<std::string> argv;
  /// A script for the preStop hook, if it takes one to signal the program.
  std::string stop_script;
};

/// Runs `command`; if that is empty, the image's entrypoint for a role with `args`, and otherwise nothing. With
/// `linger`, the container outlives a program that has written much, until `end_lingering` runs in it or ten seconds
/// have passed.
Entrypoint entrypoint_of(const RoleSpec& role, const Command& command, bool linger);

std::vector<std::string> idle_command();
/// Lets the program of a role with files start.
Command open_gate();
/// For when the log has shown both of the reports that follow the program's last byte.
Command end_lingering();

/// Whether a node's `containerRuntimeVersion` drops output that is still in its pipes when a container exits.
bool drops_last_output(std::string_view runtime);

}  // namespace muster
