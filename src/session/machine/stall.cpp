#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {

std::vector<MemberId> Transition::expected_to_write() const {
  std::vector<MemberId> writers;
  // Until all replicas are there, the others may be waiting for them.
  if (state_.stage != SessionState::Stage::running || state_.announcement != SessionState::Announcement::made)
    return {};
  for (const auto& [name, unit] : state_.units) {
    if (unit.rules.is_role && unit.returning_count > 0) return {};
    for (const MemberState& member : unit.members) {
      const bool runs = member.state == Member::State::running || member.state == Member::State::ready;
      if (unit.rules.has_program && runs && member.is_heeded() && !member.exited)
        writers.push_back({name, member.index});
    }
  }
  return writers;
}

void Transition::watch_silence() {
  if (!state_.plan.stall || state_.verdict) return;
  if (expected_to_write().empty()) state_.last_progress = around_.now;
  const Duration left = std::max(state_.last_progress, around_.last_output) + *state_.plan.stall - around_.now;
  if (left > Duration()) return wait_for(state_.silence, {Code::stalled}, left);
  actions_.emplace_back(action::Examine{});
}

void Transition::on(input::Examined examined) {
  const std::vector<MemberId> writers = examined.has_stalled ? expected_to_write() : std::vector<MemberId>();
  const Exit exit{Exit::Kind::killed,
                  status_past_deadline,
                  {.code = Code::stalled, .duration = state_.plan.stall.value_or(Duration())}};
  // Those that never restart, such as a store beside the training, stay as they are while the others restart.
  bool has_restarted = false;
  for (const MemberId& id : writers) {
    UnitState& unit = unit_of(id);
    MemberState& member = member_of(id);
    const bool may_rerun = sequel_of(unit, exit) != RoleSpec::Sequel::fail;
    if (member.due || state_.verdict || (unit.rules.restart.when == Restart::When::never && !may_rerun)) continue;
    if (!counter_for(unit, member).after(exit) && !may_rerun) {
      end(Verdict::failed({"", exit}));
    } else {
      decide(unit, member, {member.name, exit});
      has_restarted = true;
    }
  }
  if (!writers.empty() && !has_restarted) end(Verdict::failed({"", exit}));
  state_.last_progress = around_.now;
  watch_silence();
}

}  // namespace muster::machine
