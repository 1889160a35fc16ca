#pragma once

#include <functional>

#include "cli/terminal/debuggers.hpp"

namespace muster::cli {

/// It hears that something should stop: the reason, the exit status, and whether that was asked before.
using Interrupt = std::function<void(const std::string& reason, int status, bool again)>;

/// What every command is given.
struct Context {
  Console console;
  Debuggers debuggers{console};
  /// It is for muster as a whole. Unless a command takes this over, the command is cancelled.
  Interrupt interrupt;
  bool signalled = false;

  /// A handler that says its message on stderr.
  std::function<void(const std::string&)> notice() {
    return [this](const std::string& message) { console.say(message); };
  }
};

}  // namespace muster::cli
