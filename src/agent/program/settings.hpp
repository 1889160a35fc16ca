#pragma once

#include <string>
#include <vector>

#include "muster/runtime.hpp"

namespace muster::agent {

/// What the agent's command line gives it.
struct Settings {
  /// Its own executable.
  std::string path;
  /// Where it listens for processes of its own container. Its spools lie in the same folder. An agent without one
  /// serves a single guest on its stdio.
  std::string socket;
  /// Where it listens on the pod network, if anywhere, and the public key of the coordinator that may come there.
  int port = 0;
  std::string key;
  std::string identity;
  /// With no word from its coordinator for this long, it does not wait to be dismissed.
  Duration lease{};
  /// The role's program.
  std::vector<std::string> argv;

  [[nodiscard]] std::string folder() const { return socket.substr(0, socket.empty() ? 0 : socket.rfind('/')); }
};

}  // namespace muster::agent
