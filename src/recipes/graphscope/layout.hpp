#pragma once

#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// Builds a plan with those of the roles `etcd`, `engine`, `frontend`, `scheduler` and `vineyard`, and of the tasks
/// `analytical` and `zetcd`, that the settings call for. On Kubernetes, the settings must name the namespace.
Plan plan_of(const Stack& stack);

/// The ports that the user has chosen, which a local session tries before it picks free ones.
Ports preferred_ports(const Settings& settings);

}  // namespace muster::graphscope
