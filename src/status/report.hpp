#pragma once

// Members, outcomes and events as people read them, and as the JSON that `-o json`, the control API and records share.

#include <optional>
#include <string>

#include "muster/session.hpp"
#include "runtime/json.hpp"

namespace muster {

std::string state_name(Member::State state);
/// The reason, the last lines, the other failures and what to try.
std::string describe(const Outcome& outcome);

JsonObject to_json(const Member& member);
JsonObject to_json(const Outcome& outcome);
JsonObject to_json(const Event& event);
/// These three undo `to_json`. The last gives nothing for a type that it does not know.
Member member_from(Field saved);
Outcome outcome_from(Field saved);
std::optional<Event> event_from(Field saved);

}  // namespace muster
