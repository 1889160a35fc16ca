#pragma once

#include <string>

#include "session/live_graph.hpp"

namespace muster {

/// The objects that the session would create, as YAML documents; for a local session, its replicas' commands.
std::string describe_plan(LiveGraph& graph, const SessionOptions& options);

}  // namespace muster
