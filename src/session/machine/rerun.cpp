#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using Sequel = RoleSpec::Sequel;

/// Whether a unit is a role, or comes after one.
bool depends_on_replicas(const SessionState& state, const UnitState& unit) {
  const UnitRules& rules = unit.rules;
  return rules.is_role || !rules.hosts.empty() || !rules.addressed.empty() ||
         std::any_of(rules.prerequisites.begin(), rules.prerequisites.end(),
                     [&](const std::string& name) { return depends_on_replicas(state, state.units.at(name)); });
}

}  // namespace

Sequel Transition::sequel_of(const UnitState& unit, const Exit& exit) const {
  const UnitRules& rules = unit.rules;
  const Sequel sequel = is_among(exit, rules.restart.fatal_statuses) ? rules.on_fatal_status : rules.on_failure;
  const bool is_of_use = state_.stage == SessionState::Stage::running && exit.kind != Exit::Kind::unavailable;
  const bool is_spent = sequel == Sequel::rerun && state_.reruns_used >= state_.plan.reruns;
  return is_of_use && !is_spent ? sequel : Sequel::fail;
}

bool Transition::rerun_after(UnitState& unit, MemberState& member, const Failure& failure) {
  const Sequel sequel = sequel_of(unit, failure.exit);
  if (sequel == Sequel::fail) return false;
  ++state_.reruns;
  if (sequel == Sequel::rerun) ++state_.reruns_used;
  actions_.emplace_back(action::TellNotice{
      failure.source, {.code = Code::rerun, .message = failure.complaint.line, .because = {failure.exit.cause}}});
  const bool is_worn_out = wears_out(member, failure.exit);
  if (member.live && (is_worn_out || failure.exit.kind == Exit::Kind::disrupted)) remove_run(unit, member);
  for (auto& [name, each] : state_.units) {
    for (MemberState& other : each.members) other.restarts_used = 0;
  }
  for (auto& [key, group] : state_.groups) group.restarts_used = 0;
  begin_session_anew(state_.plan.reruns_in_place);
  wait_for(state_.stage_wait, {Code::rerun}, pause_after(std::max(0, member.quick_failures - 1)));
  return true;
}

void Transition::begin_session_anew(bool in_place) {
  // Whatever has failed in this moment has failed because its peers are being taken away.
  state_.set_aside.clear();
  state_.first_cause = {};
  std::vector<UnitState*> units;
  for (auto& [name, unit] : state_.units) {
    if (!unit.is_stopped() && unit.stage != UnitState::Stage::held_back && depends_on_replicas(state_, unit))
      units.push_back(&unit);
  }
  for (UnitState* unit : units) begin_anew(*unit, in_place);
  state_.announcement = SessionState::Announcement::not_yet;
  state_.endpoints = {};
  wait_for(state_.start_up, {Code::no_address}, timeout());
  turns_stale_ = true;
}

void Transition::begin_anew(UnitState& unit, bool in_place) {
  unit.awaits_turn = true;
  unit.held_for = {};
  if (unit.rules.is_role) unit.failure.reset();
  for (MemberState& member : unit.members) {
    if (!member.retired) {
      const bool has_run = member.open || member.exited || (member.live && !unit.rules.is_role);
      if (has_run) member.restarts = member.started_as + 1;
      member.due = true;
      member.restart_delay.reset();
      set(unit, member, Member::State::restarting, {Code::restarting_with, "the whole session"});
      if (member.is_at_rest()) member.wait = {};
      make_way(unit, member, in_place && unit.rules.restart.in_place);
      if (!member.live || member.leaving) {
        member.host.clear();
        member.node.clear();
      }
      member.doomed = false;
    }
    stop_holding_up(unit, member);
  }
  unit.was_ready = false;
}

bool Transition::is_clearing_for_rerun() const {
  // A queue holds the new pods back by itself.
  if (state_.queued_since) return false;
  const auto is_in_the_way = [](const auto& entry) {
    const std::vector<MemberState>& members = entry.second.members;
    return entry.second.awaits_turn &&
           !std::all_of(members.begin(), members.end(), std::mem_fn(&MemberState::is_at_rest));
  };
  return state_.stage_wait.cause.code == Code::rerun ||
         std::any_of(state_.units.begin(), state_.units.end(), is_in_the_way);
}

}  // namespace muster::machine
