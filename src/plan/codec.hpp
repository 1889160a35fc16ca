#pragma once

// A plan as JSON, for the way to a detached coordinator. Fields go by name, and those at their default are left out.

#include "muster/plan.hpp"
#include "runtime/json.hpp"

namespace muster {

Json encode_plan(const Plan& plan);
/// It also reads version 1, in which a struct is an array of its fields. Throws `Error` for what only a newer muster
/// knows.
Plan decode_plan(const Json& encoded);

}  // namespace muster
