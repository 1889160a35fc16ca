#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using namespace std::chrono_literals;
using Halt = MemberState::Halt;

/// A run that has lasted this long says that nothing is wrong with its place.
constexpr Duration healthy_run = 1min;
/// A replica is made anew at each such number of quick failures in a row.
constexpr int failures_for_a_place = 4;

}  // namespace

void Transition::on(input::Doomed doomed) {
  UnitState& unit = unit_of(doomed.member);
  MemberState& member = member_of(doomed.member);
  if (!member.is_heeded() || member.exited || state_.stage != SessionState::Stage::running) return;
  if (std::exchange(member.doomed, true)) return;
  changed_hosts_.push_back(doomed.member);
  bool has_told = false;
  for_each_in_group(unit, member, [&](UnitState& its_unit, MemberState& each) {
    if (!its_unit.rules.is_role || !its_unit.rules.has_program) return;
    if (!each.is_heeded() || !each.open || each.exited || each.doomed) return;
    if (!std::exchange(has_told, true)) actions_.emplace_back(action::TellNotice{member.name, {Code::going_down}});
    halt_run(its_unit, each);
  });
}

void Transition::halt_run(UnitState& unit, MemberState& member) {
  if (member.halt != Halt::no) return;
  member.halt = Halt::halting;
  wait_for_stop(unit, member);
  actions_.emplace_back(action::Halt{{unit.name, member.index}});
}

void Transition::on(input::Halted halted) {
  MemberState& member = member_of(halted.member);
  if (member.leaving || member.halt != Halt::halting) return;
  member.halt = Halt::halted;
  member.wait = {};
  turns_stale_ = turns_stale_ || unit_of(halted.member).awaits_turn;
  stop_holding_up(unit_of(halted.member), member);
  start_if_due(unit_of(halted.member), member);
}

void Transition::on(input::Spent spent) {
  UnitState& unit = unit_of(spent.member);
  MemberState& member = member_of(spent.member);
  member.spent = true;
  if (member.leaving) return;
  // The next run had been asked for already, and has not begun.
  if (member.halt == Halt::no) member.due = true;
  // One that was halted for a peer's eviction stays until it is known what that leads to.
  if (!member.due || state_.verdict) return on(input::Halted{spent.member});
  actions_.emplace_back(action::TellNotice{member.name, {Code::not_in_place}});
  remove_run(unit, member);
}

bool Transition::wears_out(MemberState& member, const Exit& exit) {
  if (exit.kind == Exit::Kind::disrupted || exit.kind == Exit::Kind::again || exit.cause.code == Code::stalled)
    return false;
  const bool is_quick_failure = !exit.ok() && around_.now - member.started_at < healthy_run;
  member.quick_failures = is_quick_failure ? member.quick_failures + 1 : 0;
  return member.quick_failures > 0 && member.quick_failures % failures_for_a_place == 0;
}

void Transition::make_way(UnitState& unit, MemberState& member, bool may_stay) {
  if (!member.live || member.leaving) return;
  const bool could_stay = may_stay && unit.rules.is_role && member.open && !member.doomed;
  if (could_stay && unit.rules.restart.in_place && !member.spent) {
    changed_hosts_.push_back({unit.name, member.index});
    return halt_run(unit, member);
  }
  if (could_stay && !unit.rules.restart.in_place && unit.rules.has_program &&
      !std::exchange(state_.has_warned_of_workspaces, true))
    actions_.emplace_back(action::TellNotice{member.name, {Code::workspace_discarded}});
  remove_run(unit, member);
}

void Transition::stop_holding_up(UnitState& unit, MemberState& member) {
  if (std::exchange(member.holds_up_group, false) &&
      (unit.rules.group.empty() || --state_.groups[unit.rules.group].leaving == 0))
    begin_restart_delay(unit, member);
}

}  // namespace muster::machine
