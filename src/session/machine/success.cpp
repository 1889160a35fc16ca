#include <fmt/core.h>

#include <algorithm>

#include "plan/graph.hpp"
#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using namespace std::chrono_literals;
using State = Member::State;

/// If the exit that ends a session also makes it ready, the session waits this long so that it can say that first.
constexpr Duration announcement_patience = 100ms;
/// Ranks mostly end together, so the wait for them is told only once it has lasted this long.
constexpr Duration quiet_finish = 5s;

bool is_met(const SessionState& state, const Goal& goal) {
  const auto has_succeeded = [&](const std::string& name) {
    const Target target = find_target(state.plan, name).value_or(Target{});
    const UnitState& unit = state.units.at(target.name);
    return target.replica ? unit.members.at(*target.replica).state == State::done : unit.done_count >= unit.width;
  };
  int done = 0;
  for (const auto& [name, unit] : state.units) done += unit.done_count;
  return done >= goal.count && std::count_if(goal.names.begin(), goal.names.end(), has_succeeded) >= goal.count;
}

bool still_works(const MemberState& member) { return !member.retired && member.state < State::done; }

/// As in `worker-0 and 3 more`.
std::string those_at_work(const std::vector<const UnitState*>& units) {
  std::vector<std::string> names;
  for (const UnitState* unit : units) {
    for (const MemberState& member : unit->members) {
      if (still_works(member)) names.push_back(member.name);
    }
  }
  return names.size() < 3 ? join(names, " and ") : fmt::format("{} and {} more", names.front(), names.size() - 1);
}

}  // namespace

void Transition::member_succeeded(UnitState& unit, const MemberState& member) {
  if (state_.stage != SessionState::Stage::running) return;
  fill_place(unit);
  if (unit.has_ended()) turns_stale_ = true;
  Plan& plan = state_.plan;
  if (plan.goals.empty()) {
    const bool is_whole = plan.until_any || unit.done_count >= unit.width;
    if (plan.until != member.name && (plan.until != unit.name || !is_whole)) return;
  } else {
    if (std::none_of(plan.goals.begin(), plan.goals.end(), [this](const Goal& goal) { return is_met(state_, goal); }))
      return;
    // The outcome names what has really succeeded.
    plan.until = unit.done_count >= unit.width ? unit.name : member.name;
  }
  state_.stage = SessionState::Stage::finishing;
  state_.finishing_since = around_.now;
  state_.start_up = state_.deadline = {};
}

void Transition::give_up_on(UnitState& unit) {
  const Cause cause{.code = Code::finish_overdue,
                    .subject = state_.plan.until,
                    .duration = std::exchange(unit.rules.finish_within, 0s)};
  for (const MemberState& member : unit.members) {
    if (!still_works(member) || state_.verdict) continue;
    if (member.state < State::running) {
      Cause unstarted = cause;
      unstarted.code = Code::never_started;
      if (member.detail) unstarted.because = {member.detail};
      unit_failed(unit, Failure::of_muster(member.name, std::move(unstarted)));
      continue;
    }
    actions_.emplace_back(action::TellNotice{member.name, cause});
    state_.late_failures.push_back(Failure::of_muster(member.name, cause));
  }
}

void Transition::finish_if_due() {
  const Duration passed = around_.now - state_.finishing_since;
  const std::string& until = state_.plan.until;
  std::vector<const UnitState*> awaited;
  Duration shortest = never;
  Duration longest{};
  for (auto& [name, unit] : state_.units) {
    const Duration patience = unit.rules.finish_within;
    if (patience == 0s || unit.is_stopped() || unit.has_ended()) continue;
    if (passed >= patience) {
      give_up_on(unit);
      if (state_.verdict) return;
      continue;
    }
    awaited.push_back(&unit);
    shortest = std::min(shortest, patience);
    longest = std::max(longest, patience);
  }
  if (!awaited.empty() && !state_.has_told_of_finishing) {
    state_.has_told_of_finishing = passed >= quiet_finish;
    if (state_.has_told_of_finishing) {
      actions_.emplace_back(
          action::TellNotice{until, {.code = Code::finishing, .subject = those_at_work(awaited), .duration = longest}});
    } else {
      shortest = std::min(shortest, quiet_finish);
    }
  }
  if (state_.announcement == SessionState::Announcement::finding_endpoints && passed < announcement_patience)
    shortest = std::min(shortest, announcement_patience);
  if (shortest != never) return wait_for(state_.stage_wait, {Code::finish_overdue, until}, shortest - passed);
  end({Outcome::Cause::finished, {until, {.cause = {Code::finished}}}});
}

}  // namespace muster::machine
