#pragma once

#include <functional>

#include "cli/terminal/console.hpp"

namespace muster::cli {

/// What every command is given.
struct Context {
  Console console;
  /// It hears that muster should stop: the reason, the exit status, and whether that was asked before. Unless a command
  /// takes this over, the command is cancelled.
  std::function<void(const std::string& reason, int status, bool again)> interrupt;
  bool signalled = false;

  /// A handler that says its message on stderr.
  std::function<void(const std::string&)> notice() {
    return [this](const std::string& message) { console.say(message); };
  }
};

}  // namespace muster::cli
