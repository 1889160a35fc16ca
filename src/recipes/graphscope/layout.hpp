#pragma once

#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// The roles `etcd`, `engine`, `frontend`, `scheduler` and `vineyard`, and the tasks `analytical` and `zetcd`, as far
/// as the settings call for them. On Kubernetes, the settings must name the namespace.
Plan plan_of(const Stack& stack);

/// For this machine: the ports that the user has chosen.
Ports preferred_ports(const Settings& settings);

}  // namespace muster::graphscope
