#pragma once

#include "cli/context.hpp"
#include "session/coordinator.hpp"

namespace muster::cli {

/// Passes bytes both ways, until the far side has ended.
Task<> relay(ByteStream& near, ByteStream& far);

/// Lets this machine reach a session's ports through its agents, and says where, until cancelled. If there are
/// `numbers`, those ports of its chief are meant, and otherwise those that its roles and tasks name, in their first
/// replicas.
Task<> forward_ports(Console& console, Coordinator& coordinator, std::vector<int> numbers, bool as_json);

}  // namespace muster::cli
