#pragma once

// The JSON that `-o json`, the control API and saved records share.

#include <string>

#include "muster/session.hpp"
#include "runtime/json.hpp"

namespace muster {

std::string state_name(Member::State state);
/// For people: the reason, the last lines and what to try.
std::string describe(const Outcome& outcome);
/// These undo `to_json`.
Member member_from(Field saved);
Outcome outcome_from(Field saved);

JsonObject to_json(const Member& member);
JsonObject to_json(const Outcome& outcome);
JsonObject to_json(const Event& event);

}  // namespace muster
