#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using namespace std::chrono_literals;

/// Someone who hurries the session wants it gone, but small results are worth a moment.
constexpr Duration haste_patience = 10s;

}  // namespace

bool Transition::collect(UnitState& unit, MemberState& member) {
  if (member.collecting) return true;
  if (!unit.rules.collects || !member.live || !member.open || std::exchange(member.collected, true)) return false;
  if (state_.lost || state_.gave_up_results) {
    member.uncollected = {.code = Code::results_lost,
                          .subject = member.name,
                          .message = state_.lost ? "the session was lost first" : "collecting was given up"};
    actions_.emplace_back(action::TellNotice{"", member.uncollected});
    return false;
  }
  member.collecting = true;
  ++state_.collections;
  actions_.emplace_back(action::Collect{{unit.name, member.index}});
  if (state_.hurried) hasten_results();
  return true;
}

void Transition::collect_all() {
  for (auto& [name, unit] : state_.units) {
    if (!unit.rules.collects || unit.is_stopped()) continue;
    if (!state_.lost) actions_.emplace_back(action::TellNotice{"", {Code::collecting, name}});
    for (MemberState& member : unit.members) collect(unit, member);
  }
}

void Transition::on(input::Collected collected) {
  MemberState& member = member_of(collected.member);
  member.collecting = false;
  // A later run of a replica takes the place of an earlier one, and so do its results.
  member.uncollected = std::move(collected.problem);
  if (member.uncollected) actions_.emplace_back(action::TellNotice{"", member.uncollected});
  if (--state_.collections == 0) state_.haste = {};
  if (member.leaving) stop_run(unit_of(collected.member), member);
}

void Transition::hasten_results() {
  if (state_.collections == 0 || state_.haste.cause || state_.gave_up_results) return;
  wait_for(state_.haste, {Code::collecting_in_haste}, haste_patience);
  actions_.emplace_back(action::TellNotice{"", state_.haste.cause});
}

void Transition::give_up_results() {
  state_.haste = {};
  if (!std::exchange(state_.gave_up_results, true)) actions_.emplace_back(action::GiveUpResults{});
}

}  // namespace muster::machine
