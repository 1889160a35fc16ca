#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "backend/backend.hpp"

namespace muster {

/// By pod name.
using NamedReplicas = std::map<std::string, std::shared_ptr<Replica>>;

/// Runs in `hosts` what the programs of `caller` ask for through plan/remote_shell.hpp, until cancelled, which stops
/// those commands. Their output goes to handlers from `new_output`. Throws `Error` if it cannot listen.
Task<> serve_remote_shell(Replica& caller, NamedReplicas hosts, std::function<OutputHandler()> new_output);

}  // namespace muster
