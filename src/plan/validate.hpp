#pragma once

#include <string>

#include "muster/plan.hpp"

namespace muster {

constexpr int most_replicas = 10000;
/// Replicas, and the tasks in them, of all roles together.
constexpr int most_members = 50000;

/// Checks all that holds on any backend. Throws `InputError`.
void validate(const Plan& plan);

/// Throws `InputError` about a key such as `roles.worker.image`, with its file and line when the plan knows them.
[[noreturn]] void refuse(const Plan& plan, const std::string& key, const std::string& message);

}  // namespace muster
