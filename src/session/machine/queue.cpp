#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using Stage = SessionState::Stage;

/// Whether a unit is a role, or comes after one.
bool depends_on_replicas(const SessionState& state, const UnitState& unit) {
  const UnitRules& rules = unit.rules;
  return rules.is_role || !rules.hosts.empty() || !rules.addressed.empty() ||
         std::any_of(rules.prerequisites.begin(), rules.prerequisites.end(),
                     [&](const std::string& name) { return depends_on_replicas(state, state.units.at(name)); });
}

}  // namespace

void Transition::set_queued(Cause cause) {
  if (!state_.queued_since) state_.queued_since = around_.now;
  state_.deadline = {};
  if (std::exchange(state_.queued, cause) == cause) return;
  actions_.emplace_back(action::TellNotice{state_.plan.name, std::move(cause)});
  actions_.emplace_back(action::Save{});
}

void Transition::leave_queue() {
  state_.time_queued += around_.now - std::exchange(state_.queued_since, std::nullopt).value_or(around_.now);
  state_.queued = {};
  renew_start_waits();
  watch_deadline();
}

void Transition::on(input::Queued queued) {
  if (state_.stage == Stage::running && !state_.plan.suspended) set_queued(std::move(queued.cause));
}

void Transition::on(input::Admitted) {
  if (!state_.queued_since || state_.plan.suspended) return;
  if (const Cause& was = state_.queued; was.code == Code::queued && !was.subject.empty() && !state_.verdict) {
    actions_.emplace_back(action::TellNotice{
        state_.plan.name,
        {.code = Code::admitted, .subject = was.subject, .duration = around_.now - *state_.queued_since}});
  }
  leave_queue();
}

void Transition::on(input::Resume) {
  if (!std::exchange(state_.plan.suspended, false)) return;
  leave_queue();
  turns_stale_ = true;
}

void Transition::renew_start_waits() {
  const auto renew = [this](Wait& wait) {
    const Code code = wait.cause.code;
    if (code == Code::start_timeout || code == Code::replica_not_ready || code == Code::no_address)
      wait_for(wait, wait.cause, timeout());
  };
  renew(state_.start_up);
  for (auto& [name, unit] : state_.units) {
    for (MemberState& member : unit.members) renew(member.wait);
  }
}

void Transition::watch_deadline() {
  const std::optional<Duration> deadline = state_.plan.deadline;
  if (!deadline || state_.queued_since || state_.stage != Stage::running) return;
  wait_for(state_.deadline, {Code::deadline_exceeded},
           *deadline - std::min(*deadline, around_.now - state_.time_queued));
  state_.deadline.cause.duration = *deadline;
}

void Transition::on(input::Requeue requeue) {
  if (state_.stage != Stage::running) return;
  set_queued(requeue.cause);
  // Whatever has failed in this moment has failed because its peers are being taken away.
  state_.set_aside.clear();
  state_.first_cause = {};
  actions_.emplace_back(action::DropEarly{});
  std::vector<UnitState*> units;
  for (auto& [name, unit] : state_.units) {
    if (!unit.is_stopped() && unit.stage != UnitState::Stage::held_back && depends_on_replicas(state_, unit))
      units.push_back(&unit);
  }
  for (UnitState* unit : units) begin_anew(*unit, {Code::restarting_with, "the whole session"});
  state_.announcement = SessionState::Announcement::not_yet;
  state_.endpoints = {};
  wait_for(state_.start_up, {Code::no_address}, timeout());
  turns_stale_ = true;
}

void Transition::begin_anew(UnitState& unit, const Cause& why) {
  unit.awaits_turn = true;
  unit.held_for = {};
  for (MemberState& member : unit.members) {
    if (!member.retired) {
      const bool has_run = member.open || member.exited || (member.live && !unit.rules.is_role);
      if (has_run) member.restarts = member.started_as + 1;
      member.due = true;
      member.doomed = false;
      member.restart_delay.reset();
      member.host.clear();
      member.node.clear();
      set(unit, member, Member::State::restarting, why);
      if (!member.live) member.wait = {};
      if (member.live) remove_run(unit, member);
    }
    stop_holding_up(unit, member);
  }
  unit.was_ready = false;
}

}  // namespace muster::machine
