#pragma once

// Gets the stacks of Python processes. A `sitecustomize` module of muster's has each of them answer a signal through
// faulthandler, which works without the interpreter's lock, and so also inside a call to C.

#include "agent/protocol/messages.hpp"

namespace muster::agent {

/// Writes that module into a new folder. It blocks, and returns false if it cannot.
bool write_python_hook(const std::string& folder);
/// Puts the folder first on the program's PYTHONPATH. An empty one changes nothing.
void add_python_hook(Program& program, const std::string& folder);
/// Fills in the stacks of those that have loaded the module. It blocks for up to a second.
void read_python_stacks(std::vector<ProcessView>& processes);

}  // namespace muster::agent
