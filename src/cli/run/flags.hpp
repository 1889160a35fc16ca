#pragma once

// What is typed after `muster run`. `muster doctor` takes the same.

#include "cli/run/lane.hpp"

namespace muster::cli {

struct RunFlags {
  std::string path;
  std::vector<std::string> arguments;
  std::vector<std::string> ports;
  /// Of its script, only the options are set.
  RunRequest request{.flags = {.via = "session"}};
};

/// Declares all but the flags that `submit` has too.
void add_run_flags(Command& command, RunFlags& options, const std::string& what_a_script_is);
/// Finds the script, and checks that the flags go together. Throws `InputError`.
Task<RunRequest> request_from(Console& console, RunFlags options);

}  // namespace muster::cli
