#pragma once

// All kinds. The rest of muster learns of them from here alone.

#include <string>
#include <vector>

#include "kinds/kind.hpp"

namespace muster {

const std::vector<Kind>& all_kinds();
/// The first with that plural, which must exist.
const Kind& kind_with_plural(std::string_view plural);
/// The names that a manifest's `kind` can have, each once.
std::vector<std::string> kind_names();
/// The types of jobs, each once, with `session` first.
std::vector<std::string> job_types();
/// The type for what a user has typed, such as `pytorch` or `PyTorchJob`. Empty text stays empty. Throws `InputError`.
std::string job_type(const std::string& typed);

}  // namespace muster
