#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using namespace std::chrono_literals;
using State = Member::State;

/// On top of its grace period, a run gets this long to go before the user is told that it has not.
constexpr Duration stop_patience = 20s;

}  // namespace

void count_member(UnitState& unit, const MemberState& member, int step) {
  unit.ready_count += member.is_ready() ? step : 0;
  unit.done_count += member.state == State::done ? step : 0;
  unit.failed_count += member.state == State::failed ? step : 0;
  unit.returning_count += member.returning ? step : 0;
}

void Transition::set(UnitState& unit, MemberState& member, State state, Cause detail,
                     std::optional<Duration> again_in) {
  if (member.state == state && member.detail == detail && member.again_in == again_in) return;
  const bool could_host = member.can_host();
  count_member(unit, member, -1);
  member.state = state;
  member.detail = std::move(detail);
  member.again_in = again_in;
  if (state == State::running || state == State::ready) state_.last_progress = around_.now;
  member.returning = state == State::restarting || (member.returning && state < State::ready);
  count_member(unit, member, 1);
  actions_.emplace_back(action::TellMember{{unit.name, member.index}, member, unit.rules.is_role});
  if (unit.rules.is_role && member.can_host() != could_host) changed_hosts_.push_back({unit.name, member.index});
  note_readiness(unit);
}

void Transition::note_readiness(UnitState& unit) {
  const int tolerated = std::min(unit.failed_count, unit.rules.tolerated_failures);
  const int needed = std::min(unit.rules.min_ready.value_or(unit.width), unit.rules.parallelism.value_or(unit.width));
  if (unit.was_ready || unit.ready_count + tolerated < needed) return;
  unit.was_ready = true;
  turns_stale_ = true;
}

std::vector<MemberId> Transition::hosts_of(const UnitState& unit, const MemberState& member) const {
  std::vector<MemberId> hosts;
  for (const std::string& role : unit.rules.hosts) {
    if (unit.rules.one_host_each) return {{role, member.index}};
    for (int index = 0; index < state_.units.at(role).width; ++index) hosts.push_back({role, index});
  }
  return hosts;
}

void Transition::start_if_due(UnitState& unit, MemberState& member) {
  const bool is_delayed = member.restart_delay || member.wait.cause.code == Code::restarting_with;
  const bool has_turn = unit.stage == UnitState::Stage::active && !unit.awaits_turn;
  if (!member.due || !member.is_at_rest() || is_delayed || !has_turn || state_.verdict) return;
  if (member.index >= unit.places())
    return set(unit, member, State::waiting,
               {.code = Code::waiting_for_place, .number = unit.rules.parallelism.value_or(0)});
  std::vector<MemberId> hosts = hosts_of(unit, member);
  for (const MemberId& id : hosts) {
    const MemberState& host = member_of(id);
    if (host.can_host()) continue;
    if (member.wait.cause.subject != host.name) wait_for(member.wait, {Code::replica_not_ready, host.name}, timeout());
    return set(unit, member, State::waiting, {Code::waiting_for_replica, host.name});
  }
  member.due = false;
  member.wait = {};
  for (const MemberId& id : hosts) {
    if (unit.rules.is_role || member_of(id).state != State::done) continue;
    return decide(unit, member, Failure::of_muster(member.name, {Code::replica_exited, member_of(id).name}));
  }
  if (!std::exchange(member.live, true)) {
    member.open = member.spent = false;
    ++unit.live_count;
  }
  member.halt = MemberState::Halt::no;
  member.exited = member.collected = false;
  member.run_number = ++state_.runs_started;
  member.started_as = member.restarts;
  member.started_at = around_.now;
  wait_for(member.wait, {Code::start_timeout}, timeout());
  actions_.emplace_back(action::Start{{unit.name, member.index}, std::move(hosts)});
}

void Transition::fill_place(UnitState& unit) {
  if (unit.rules.parallelism && unit.places() <= unit.width) start_if_due(unit, unit.members.at(unit.places() - 1));
}

void Transition::on(input::Progress progress) {
  UnitState& unit = unit_of(progress.member);
  MemberState& member = member_of(progress.member);
  if (!member.is_heeded() || member.exited) return;
  if (member.host.empty() && !progress.host.empty()) turns_stale_ = true;
  member.host = std::move(progress.host);
  member.node = std::move(progress.node);
  member.open = member.open || progress.open;
  // A task without a probe is ready only once it has exited, and may take as long as it likes.
  const bool is_up = progress.state == State::ready ||
                     (progress.state == State::running && !unit.rules.is_role && !unit.rules.has_probe);
  if (is_up) member.wait = {};
  set(unit, member, progress.state, std::move(progress.detail));
}

void Transition::remove_run(UnitState& unit, MemberState& member) {
  if (std::exchange(member.leaving, true)) return;
  member.wait = {};
  if (unit.rules.is_role) changed_hosts_.push_back({unit.name, member.index});
  if (!collect(unit, member)) stop_run(unit, member);
}

void Transition::wait_for_stop(const UnitState& unit, MemberState& member) {
  wait_for(member.wait, {Code::stop_overdue}, unit.rules.grace + stop_patience);
}

void Transition::stop_run(UnitState& unit, MemberState& member) {
  wait_for_stop(unit, member);
  actions_.emplace_back(action::Stop{{unit.name, member.index}});
}

void Transition::on(input::Gone gone) {
  UnitState& unit = unit_of(gone.member);
  MemberState& member = member_of(gone.member);
  member.live = member.leaving = false;
  member.halt = MemberState::Halt::no;
  member.wait = {};
  --unit.live_count;
  turns_stale_ = turns_stale_ || unit.awaits_turn;
  if (member.retired) set(unit, member, State::stopped);
  stop_holding_up(unit, member);
  start_if_due(unit, member);
  // If it was removed before its end had been decided, those who were halted for its sake are still waiting for that.
  if (std::exchange(member.doomed, false) && !state_.verdict) {
    for_each_in_group(unit, member, [&](UnitState& its_unit, MemberState& each) {
      if (each.halt == MemberState::Halt::no || each.due || each.leaving) return;
      decide(its_unit, each, {each.name, Exit::without_status(Exit::Kind::again, {Code::replica_lost, member.name})});
    });
  }
  clear_if_empty(unit);
}

void Transition::host_changed(const MemberId& id) {
  if (state_.verdict) return;
  const MemberState& host = member_of(id);
  const auto tell = [&](UnitState& unit, MemberState& guest) {
    // A guest was given the addresses of the runs that began before its own, and holds on to those.
    // A group of tasks that is to restart anyway does not wait for the end of a doomed host, so that all get their
    // grace.
    const bool heeds_doom =
        !unit.rules.is_role && !unit.rules.group.empty() && unit.rules.restart.when != Restart::When::never;
    const bool is_going =
        host.leaving || (host.halt != MemberState::Halt::no && host.due) || (host.doomed && heeds_doom);
    const bool loses_it = is_going && guest.is_heeded() && host.run_number < guest.run_number;
    if (!loses_it) {
      if (guest.wait.cause.subject == host.name) start_if_due(unit, guest);
    } else if (unit.rules.is_role || !guest.exited) {
      const Exit::Kind kind = unit.rules.is_role ? Exit::Kind::again : Exit::Kind::disrupted;
      decide(unit, guest,
             Failure::of(guest.name, Exit::without_status(kind, {Code::replica_lost, host.name}),
                         around_.last_lines({unit.name, guest.index})));
      if (guest.is_heeded()) remove_run(unit, guest);
    }
  };
  for (auto& [name, unit] : state_.units) {
    const std::vector<std::string>& hosts = unit.rules.hosts;
    if (unit.stage != UnitState::Stage::active || std::count(hosts.begin(), hosts.end(), id.unit) == 0) continue;
    if (unit.rules.one_host_each) {
      tell(unit, unit.members.at(id.index));
    } else {
      for (MemberState& guest : unit.members) tell(unit, guest);
    }
  }
}

Failure Transition::timed_out(const UnitState& unit, const MemberState& member) const {
  const Cause why = unit.stage == UnitState::Stage::preparing ? Cause{Code::preparing} : member.detail;
  return Failure::of(member.name,
                     Exit::without_status(Exit::Kind::unavailable,
                                          {.code = Code::start_timeout, .duration = timeout(), .because = {why}}),
                     around_.last_lines({unit.name, member.index}));
}

void Transition::member_overdue(UnitState& unit, MemberState& member, Cause cause) {
  if (state_.verdict) return;
  if (cause.code == Code::restarting_with) {
    start_if_due(unit, member);
  } else if (cause.code == Code::replica_not_ready) {
    const std::vector<MemberId> hosts = hosts_of(unit, member);
    const auto id =
        std::find_if(hosts.begin(), hosts.end(), [this](const MemberId& each) { return !member_of(each).can_host(); });
    if (id == hosts.end()) return start_if_due(unit, member);
    const MemberState& host = member_of(*id);
    // A replica that is being restarted has limits of its own, and is worth waiting for until those have passed.
    if (host.leaving || host.doomed || host.restart_delay || (host.wait.limit > around_.now && host.wait.cause))
      return wait_for(member.wait, {Code::replica_not_ready, host.name}, std::min<Duration>(timeout(), 1s));
    member.due = false;
    cause = {.code = Code::replica_not_ready, .subject = host.name, .duration = timeout(), .because = {host.detail}};
    decide(unit, member,
           Failure::of(member.name, Exit::without_status(Exit::Kind::unavailable, std::move(cause)),
                       around_.last_lines(*id)));
  } else if (unit.rules.min_ready && unit.ready_count >= *unit.rules.min_ready) {
    actions_.emplace_back(action::TellNotice{
        member.name, {.code = Code::min_ready_holds, .because = {timed_out(unit, member).exit.cause}}});
  } else if (!unit.rules.is_role || !unit.was_ready || member.restarts > 0 || unit.rules.parallelism) {
    // Otherwise it was added to a role that works without it, and whoever has added it hears of this.
    unit_failed(unit, timed_out(unit, member));
  }
}

}  // namespace muster::machine
