#pragma once

// What `muster run` tells about the code that it delivers.

#include "kinds/sources/script.hpp"
#include "muster/session.hpp"
#include "session/files/package.hpp"

namespace muster {

/// How much it is, and what is among it that the user may not mean to send.
Task<std::vector<std::string>> remarks_on(Script script, const std::vector<agent::Entry>& entries);
/// What to try if the job has failed for lack of a Python module or of its command, and otherwise nothing. It blocks.
std::string advice_on_failure(const Script& script, const Outcome& outcome);

}  // namespace muster
