#pragma once

#include <string>

#include "muster/runtime.hpp"
#include "runtime/json.hpp"

namespace muster::control {

/// One request to a coordinator's socket. A refusal throws `Error` with the coordinator's words.
Task<Json> call(std::string socket, std::string method, std::string target, JsonObject body = {},
                Duration limit = std::chrono::seconds(10));

}  // namespace muster::control
