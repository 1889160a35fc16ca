#pragma once

// Puts the flags of `muster run` that concern a cluster into a pod's template.

#include "kinds/sources/script.hpp"

namespace muster {

/// Reads entries of the form `KEY=VALUE`. Throws `InputError`, which names the flag.
Labels labels_from(const char* flag, const std::vector<std::string>& entries, bool takes_any_value = false);

/// `peers` selects all pods of the job. The template's first container gets the Secrets. Throws `InputError`.
void apply_pod_flags(Json& pod_template, const PodFlags& flags, const Labels& peers);

}  // namespace muster
