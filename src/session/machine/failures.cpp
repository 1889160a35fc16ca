#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using namespace std::chrono_literals;
using State = Member::State;
using Stage = SessionState::Stage;

/// A node can take this long to report the exit of the member that has failed first.
constexpr Duration report_patience = 5s;
/// A member that has printed its error gets this long to run its exit handlers, and so to give its own status.
constexpr Duration exit_patience = 20s;

}  // namespace

Duration pause_after(int quick_failures) {
  return std::min<Duration>(quick_failures * (quick_failures * 1s) / 16, 30s);
}

void Transition::on(input::Exited exited) {
  UnitState& unit = unit_of(exited.member);
  MemberState& member = member_of(exited.member);
  if (!member.is_heeded()) return;
  if (!exited.host.empty()) member.host = std::move(exited.host);
  if (std::exchange(member.exited, true)) return;
  member.wait = {};
  // Its peers have been stopped for its sake, so it has not done its work, whatever its status.
  if (member.doomed && exited.end.exit.ok() && state_.stage == Stage::running)
    exited.end.exit =
        Exit::without_status(Exit::Kind::disrupted, {Code::ended_by_node, "", "its container was stopped"});
  const Exit::Kind kind = exited.end.exit.kind;
  member.open = member.open || kind == Exit::Kind::exited || kind == Exit::Kind::killed;

  const bool explains = !exited.end.exit.ok() && !exited.end.follows_a_peer();
  if (exited.end.follows_a_peer() && state_.stage == Stage::running && !member.doomed) {
    state_.set_aside.push_back({exited.member, member.run_number, std::move(exited.end)});
    if (state_.set_aside.size() == 1 && a_program_still_runs()) {
      wait_for(state_.first_cause, {Code::peer_lost}, suspects().empty() ? report_patience : exit_patience);
      actions_.emplace_back(action::TellNotice{member.name, state_.first_cause.cause});
    }
  } else {
    decide(unit, member, std::move(exited.end));
  }
  if (!state_.set_aside.empty() && (explains || state_.stage != Stage::running || !a_program_still_runs()))
    decide_set_aside();
}

void Transition::on(input::RunFault fault) {
  const MemberState& member = member_of(fault.member);
  // The run stays, so that it can be looked into.
  if (member.is_heeded() && !member.exited)
    unit_failed(unit_of(fault.member), Failure::of_muster(member.name, std::move(fault.cause)));
}

bool Transition::a_program_still_runs() const {
  std::size_t unfinished = 0;
  for (const auto& [name, unit] : state_.units) {
    if (unit.stage == UnitState::Stage::active && unit.rules.has_program)
      unfinished += std::max(0, unit.width - unit.done_count - unit.failed_count);
  }
  return unfinished > state_.set_aside.size();
}

std::vector<SetAside> Transition::suspects() const {
  std::vector<SetAside> found;
  for (const auto& [name, unit] : state_.units) {
    for (const MemberState& member : unit.members) {
      if (!member.is_heeded() || member.exited || unit.rules.optional) continue;
      const MemberId id{name, member.index};
      Failure failure = Failure::of(member.name, {Exit::Kind::exited, 1, {Code::raised}}, around_.last_lines(id));
      if (failure.complaint.kind == Complaint::Kind::own) found.push_back({id, member.run_number, std::move(failure)});
    }
  }
  return found;
}

void Transition::first_cause_overdue() {
  if (std::vector<SetAside> found = suspects(); !found.empty()) {
    SetAside& first = found.front();
    member_of(first.member).exited = true;
    member_of(first.member).wait = {};
    decide(unit_of(first.member), member_of(first.member), std::move(first.failure));
  }
  decide_set_aside();
}

void Transition::decide_set_aside() {
  state_.first_cause = {};
  // One at a time, since the first may end the session, which then takes the rest as its other failures.
  std::reverse(state_.set_aside.begin(), state_.set_aside.end());
  while (!state_.set_aside.empty()) {
    SetAside next = std::move(state_.set_aside.back());
    state_.set_aside.pop_back();
    if (!state_.units.contains(next.member.unit) || unit_of(next.member).is_stopped()) continue;
    MemberState& member = member_of(next.member);
    // Nothing is left to decide for a member that has since been restarted with its group, or removed.
    if (member.run_number == next.run_number && !member.due && !member.retired)
      decide(unit_of(next.member), member, std::move(next.failure));
  }
}

RestartCounter Transition::counter_for(const UnitState& unit, const MemberState& member) {
  Restart policy = unit.rules.restart;
  if (state_.stage == Stage::finishing) policy.when = Restart::When::never;
  if (state_.restarts_left == 0) policy.limit = 0;
  if (policy.shares_limit) {
    for (const MemberState& other : unit.members) policy.limit -= &other == &member ? 0 : other.restarts_used;
  }
  return RestartCounter(
      policy, unit.rules.group.empty() ? member.restarts_used : state_.groups[unit.rules.group].restarts_used);
}

void Transition::decide(UnitState& unit, MemberState& member, Failure end) {
  int& used = unit.rules.group.empty() ? member.restarts_used : state_.groups[unit.rules.group].restarts_used;
  RestartCounter counter = counter_for(unit, member);
  if (const std::optional<Duration> delay = state_.verdict ? std::nullopt : counter.after(end.exit)) {
    if (state_.restarts_left) *state_.restarts_left -= counter.used() - used;
    used = counter.used();
    return restart(unit, member, end, *delay);
  }
  const bool is_too_late = state_.stage == Stage::finishing && unit.rules.restart.when != Restart::When::never;
  if (is_too_late && !end.exit.ok() && end.exit.hint().empty())
    end.exit.cause.hint = "nothing is restarted once the chief, or what `until` names, has succeeded";
  set(unit, member, end.exit.ok() ? State::done : State::failed, end.exit.cause);
  end.restarts = used;
  if (!end.exit.ok()) return member_failed(unit, member, std::move(end));
  if (unit.rules.is_role && unit.failure && unit.has_ended()) return member_failed(unit, member, *unit.failure);
  member_succeeded(unit, member);
}

void Transition::member_failed(UnitState& unit, MemberState& member, Failure failure) {
  const bool is_tolerated = state_.stage == Stage::running && unit.failed_count <= unit.rules.tolerated_failures &&
                            !unit.has_ended() && failure.exit.kind != Exit::Kind::unavailable &&
                            !is_among(failure.exit, unit.rules.restart.fatal_statuses);
  if (is_tolerated) {
    if (!unit.failure) unit.failure = failure;
    actions_.emplace_back(action::TellFailure{std::move(failure), action::TellFailure::Why::optional});
    return fill_place(unit);
  }
  if (!rerun_after(unit, member, failure)) unit_failed(unit, std::move(failure));
}

void Transition::for_each_in_group(UnitState& unit, MemberState& member,
                                   const std::function<void(UnitState&, MemberState&)>& visit) {
  if (unit.rules.group.empty()) return visit(unit, member);
  for (auto& [name, other] : state_.units) {
    if (other.rules.group != unit.rules.group) continue;
    for (MemberState& each : other.members) visit(other, each);
  }
}

void Transition::restart(UnitState& unit, MemberState& member, const Failure& end, Duration delay) {
  Cause why = end.exit.cause;
  if (why.code == Code::exited || why.code == Code::killed || why.code == Code::raised)
    why.message = end.complaint.line;
  const bool is_worn_out = unit.rules.restart.in_place && wears_out(member, end.exit);
  if (is_worn_out) {
    delay = std::max(delay, pause_after(member.quick_failures));
    if (unit.rules.is_role)
      actions_.emplace_back(action::TellNotice{member.name, {.code = Code::worn_out, .number = member.quick_failures}});
  }
  set(unit, member, State::restarting, std::move(why), delay);
  int going = 0;
  for_each_in_group(unit, member, [&](UnitState& its_unit, MemberState& each) {
    if (its_unit.stage == UnitState::Stage::active && !each.retired) {
      if (each.state != State::restarting) set(its_unit, each, State::restarting, {Code::restarting_with, end.source});
      each.due = true;
      each.restart_delay = delay;
      if (each.is_at_rest()) each.wait = {};
      make_way(its_unit, each, &each != &member || !(is_worn_out || end.exit.kind == Exit::Kind::disrupted));
    }
    each.holds_up_group = each.restart_delay && !each.is_at_rest();
    going += each.holds_up_group ? 1 : 0;
  });
  if (!unit.rules.group.empty()) state_.groups[unit.rules.group].leaving = going;
  if (going == 0) begin_restart_delay(unit, member);
}

void Transition::begin_restart_delay(UnitState& unit, MemberState& member) {
  for_each_in_group(unit, member, [this](UnitState&, MemberState& each) {
    const std::optional<Duration> delay = std::exchange(each.restart_delay, std::nullopt);
    if (!delay || !each.due) return;
    ++each.restarts;
    wait_for(each.wait, {Code::restarting_with}, *delay);
  });
}

void Transition::unit_failed(UnitState& unit, Failure failure) {
  using Why = action::TellFailure::Why;
  if (state_.verdict) {
    const bool has_failed =
        state_.verdict->kind == Outcome::Cause::failed || state_.verdict->kind == Outcome::Cause::error;
    if (has_failed && !unit.rules.optional && !failure.source.empty() && state_.verdict->add_other(failure))
      actions_.emplace_back(action::TellFailure{std::move(failure), Why::after_failure});
  } else if (state_.stage == Stage::finishing && (unit.rules.optional || !state_.plan.counts_late_failures)) {
    if (!unit.rules.optional) state_.late_failures.push_back(failure);
    actions_.emplace_back(action::TellFailure{std::move(failure), Why::after_success});
  } else if (!unit.rules.optional) {
    end(Verdict::failed(std::move(failure)));
  } else if (!unit.failure) {
    unit.failure = failure;
    actions_.emplace_back(action::TellFailure{std::move(failure), Why::optional});
    stop_unit(unit);
  }
}

}  // namespace muster::machine
