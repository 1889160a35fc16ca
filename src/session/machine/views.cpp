#include "session/machine/views.hpp"

#include <algorithm>

#include "plan/graph.hpp"

namespace muster::machine {
namespace {
using Stage = SessionState::Stage;
using State = Member::State;

/// What a reader elsewhere cannot learn from a replica's pod, if there is anything.
std::optional<Member> as_disturbed(const SessionState& state, const UnitState& unit, const MemberState& member) {
  const bool is_going = member.live && (member.leaving || state.stage >= Stage::stopping_tasks);
  if ((member.retired && !member.live) || (member.state < State::restarting && !is_going && member.restarts == 0))
    return std::nullopt;
  MemberState shown = member;
  if (member.state < State::restarting) {
    shown.state = is_going ? State::stopped : State::starting;
    shown.detail = {is_going ? Code::being_stopped : Code::none};
  }
  return to_member(unit.name, shown, true);
}

}  // namespace

Member to_member(const std::string& unit, const MemberState& member, bool is_replica) {
  return {
      .name = member.name,
      .unit = unit,
      .state = member.state,
      .detail = sentence(member.detail) + (member.again_in ? "; again in " + format_duration(*member.again_in) : ""),
      .restarts = member.restarts,
      .host = member.host,
      .node = member.node,
      .is_replica = is_replica,
      .code = std::string(code_name(member.detail.code))};
}

std::vector<MemberId> shown_members(const SessionState& state) {
  std::vector<MemberId> shown;
  for (const bool roles : {true, false}) {
    for (const auto& [name, unit] : state.units) {
      if (unit.rules.is_role != roles) continue;
      for (const MemberState& member : unit.members) {
        if (!member.retired || member.live) shown.push_back({name, member.index});
      }
    }
  }
  return shown;
}

Phase phase_of(const SessionState& state) {
  if (state.stage >= Stage::releasing && state.verdict) {
    const Outcome::Cause kind = state.verdict->problems.empty() ? state.verdict->kind : Outcome::Cause::error;
    return kind == Outcome::Cause::finished ? Phase::succeeded
                                            : (kind == Outcome::Cause::stopped ? Phase::stopped : Phase::failed);
  }
  if (state.stage >= Stage::held) return state.stage == Stage::held ? Phase::held : Phase::stopping;
  if (state.queued && state.stage == Stage::running) return state.plan.suspended ? Phase::suspended : Phase::queued;
  if (state.announcement != SessionState::Announcement::made) return Phase::starting;
  const auto is_returning = [](const auto& entry) {
    return entry.second.rules.is_role && entry.second.returning_count > 0;
  };
  return std::any_of(state.units.begin(), state.units.end(), is_returning) ? Phase::restarting : Phase::running;
}

Summary summary_of(const SessionState& state) {
  // For as long as its anchor is there, a session has not ended.
  Summary summary{.phase = state.stage >= Stage::releasing ? Phase::stopping : phase_of(state),
                  .type = state.plan.type,
                  .chief = chief_of(state.plan),
                  .gpus_requested = gpus_of(state.plan),
                  .arguments = state.plan.arguments};
  if (state.verdict) {
    const Outcome outcome = to_outcome(*state.verdict);
    summary.reason = outcome.reason;
    summary.code = outcome.code;
  } else if (state.queued) {
    summary.reason = sentence(state.queued);
    summary.code = code_name(state.queued.code);
  }
  for (const auto& [name, unit] : state.units) {
    const MemberState& first = unit.members.front();
    if (!unit.rules.is_role || first.state == State::waiting)
      summary.add_podless(to_member(name, first, unit.rules.is_role));
    if (!unit.rules.is_role) continue;
    summary.ready += unit.ready_count;
    summary.replicas += unit.width;
    for (const MemberState& member : unit.members) {
      if (std::optional<Member> shown = as_disturbed(state, unit, member))
        summary.add_disturbed(std::move(*shown), member.index);
    }
  }
  return summary;
}

}  // namespace muster::machine
