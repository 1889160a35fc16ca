#pragma once

// Reads processes from /proc. These calls block, and pass over whatever has gone or may not be read.

#include <sys/types.h>

#include "agent/protocol/messages.hpp"

namespace muster::agent {

/// The names of programs, by their guards' process IDs.
using Guards = std::map<pid_t, std::string>;

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  /// The nearest of the given guards above it, or 0.
  pid_t guard = 0;
  char state = '?';
  /// It includes the children that it has waited for.
  std::uint64_t cpu_microseconds = 0;
  std::uint64_t memory = 0;
};

/// Those below the guards. With `whole_container`, also the others of this container, except the agent's own.
std::vector<Process> find_processes(const Guards& guards, bool whole_container);
/// Adds its command, its rank and what it waits in.
ProcessView view_of(const Process& process, const Guards& guards);

/// The start of a file of /proc or /sys. It is empty if that cannot be read.
std::string read_kernel_file(const std::string& path);
std::string proc_path(pid_t pid, const char* name);
/// The number after `key` at the start of a line, or 0.
std::uint64_t number_after(const std::string& text, const std::string& key, int base = 10);
/// The member in a program's name.
inline std::string member_in(const std::string& name) { return name.substr(0, name.find('#')); }

}  // namespace muster::agent
