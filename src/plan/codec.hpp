#pragma once

// A plan as JSON, for the way to a detached coordinator. Structs are arrays of their fields in order, so a reader takes
// what an older writer has left out at its default, and refuses what only a newer one knows.

#include "muster/plan.hpp"
#include "runtime/json.hpp"

namespace muster {

Json encode_plan(const Plan& plan);
/// Throws `Error`.
Plan decode_plan(const Json& encoded);

}  // namespace muster
