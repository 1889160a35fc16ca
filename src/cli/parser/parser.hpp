#pragma once

#include "cli/parser/command.hpp"

namespace muster::cli {

/// What the command line asks for.
struct Request {
  /// It is set if parsing has settled everything, as for --help or a mistake.
  std::optional<int> exit_status;
  /// It owns the command's options.
  Command::Run run;
  bool passes_on_status = false;
  bool verbose = false;
};

/// `arguments` leaves out the program's name. It prints help, completion scripts and mistakes itself.
Request parse(std::vector<std::string> arguments, const std::function<void(Command& muster)>& declare_commands);

}  // namespace muster::cli
