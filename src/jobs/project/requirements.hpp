#pragma once

#include "agent/protocol/messages.hpp"
#include "kinds/sources/script.hpp"

namespace muster {

/// The flags --requirements, --pip and --setup, as typed.
struct SetupFlags {
  std::vector<std::string> files;
  std::vector<std::string> packages;
  std::vector<std::string> commands;
};

/// Makes one list of all that the flags and their files ask for, and finds the wheels and other files of this machine
/// that it names. `code` counts where it names a folder of that as a package. It blocks, and throws `InputError`.
ScriptSetup read_setup(const SetupFlags& flags, const std::vector<agent::Entry>& code = {});

}  // namespace muster
