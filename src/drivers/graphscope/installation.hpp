#pragma once

#include "muster/task.hpp"
#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// Looks for GraphScope on this machine as its coordinator would, asking `python` for its packages.
/// `home` is the user's choice, or empty.
Task<Installation> find_installation(std::string home, std::string python);

}  // namespace muster::graphscope
