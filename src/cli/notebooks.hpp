#pragma once

#include "cli/commands.hpp"

namespace muster::cli {

/// `document` is a Notebook manifest or Submarine's spec for one.
Task<int> submit_notebook(Context& context, Node document, std::string file);

}  // namespace muster::cli
