#include <fmt/core.h>

#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using namespace std::chrono_literals;
using Stage = SessionState::Stage;
using Announcement = SessionState::Announcement;

bool all_gone(const SessionState& state, bool roles) {
  return std::all_of(state.units.begin(), state.units.end(), [roles](const auto& entry) {
    return entry.second.rules.is_role != roles || entry.second.stage == UnitState::Stage::gone;
  });
}

/// The unit that keeps `unit` from being ready: itself, or one that it waits for.
const UnitState& first_obstacle(const SessionState& state, const UnitState& unit) {
  for (const std::string& name : unit.rules.prerequisites) {
    if (!state.units.at(name).was_ready) return first_obstacle(state, state.units.at(name));
  }
  return unit.held_for.code == Code::waiting_for_addresses ? state.units.at(unit.held_for.subject) : unit;
}

}  // namespace

SessionState initial_state(Plan plan, const Settings& settings) {
  SessionState state{.settings = settings, .restarts_left = plan.restart_limit};
  for (const RoleSpec& role : plan.roles) state.units[role.name] = make_unit(plan, role.name, settings);
  for (const TaskSpec& task : plan.tasks) state.units[task.name] = make_unit(plan, task.name, settings);
  state.plan = std::move(plan);
  return state;
}

std::vector<Action> advance(SessionState& state, Input input, const Surroundings& surroundings) {
  return Transition(state, surroundings).run(std::move(input));
}

std::optional<Cause> take_if_over(Wait& wait, Duration now) {
  if (wait.limit > now) return std::nullopt;
  return std::exchange(wait, {}).cause;
}

std::vector<Action> Transition::run(Input input) && {
  std::visit([this](auto& each) { on(std::move(each)); }, input);
  settle();
  return std::move(actions_);
}

Duration Transition::timeout() const { return state_.settings.timeout > 0s ? state_.settings.timeout : never; }

void Transition::wait_for(Wait& wait, Cause cause, Duration length) {
  cause.duration = length;
  wait = {std::move(cause), around_.now + std::min(length, never - around_.now)};
  state_.alarm = std::min(state_.alarm, wait.limit);
}

void Transition::on(input::Began) {
  if (!state_.verdict) wait_for(state_.start_up, {Code::setup_timeout}, timeout());
}

void Transition::on(input::Claimed) {
  if (state_.stage != Stage::claiming) return;
  state_.stage = Stage::running;
  // The wait goes on with the same limit. It ends in this cause if all units are ready by then.
  state_.start_up.cause.code = Code::no_address;
  // The deadline counts from here.
  state_.time_queued = around_.now;
  if (state_.plan.suspended) set_queued({Code::suspended, state_.plan.name});
  watch_deadline();
  const std::vector<std::string>& tasks = state_.plan.ready_after;
  watch_silence();
  for (auto& [name, unit] : state_.units)
    unit.holds_up_start =
        (unit.rules.is_role && unit.rules.after_success.empty()) || std::count(tasks.begin(), tasks.end(), name) > 0;
  turns_stale_ = true;
}

void Transition::on(input::Alarm) {
  const Duration now = around_.now;
  state_.alarm = never;
  if (state_.queued) renew_start_waits();
  if (take_if_over(state_.first_cause, now)) first_cause_overdue();
  if (std::optional<Cause> cause = take_if_over(state_.start_up, now)) start_up_overdue(std::move(*cause));
  if (std::optional<Cause> cause = take_if_over(state_.deadline, now))
    end(Verdict::failed({"", {Exit::Kind::killed, status_past_deadline, std::move(*cause)}}));
  if (const std::optional<Cause> cause = take_if_over(state_.stage_wait, now)) {
    turns_stale_ = turns_stale_ || cause->code == Code::rerun;
    if (state_.stage == Stage::held) begin_teardown();
  }
  if (take_if_over(state_.silence, now)) watch_silence();
  if (take_if_over(state_.haste, now)) give_up_results();

  const auto keep = [this](const Wait& wait) { state_.alarm = std::min(state_.alarm, wait.limit); };
  // Roles come first, since a replica that is late explains why a task in it is.
  for (const bool roles : {true, false}) {
    for (auto& [name, unit] : state_.units) {
      if (unit.rules.is_role != roles) continue;
      if (std::optional<Cause> cause = take_if_over(unit.wait, now))
        unit_failed(unit, Failure::of_muster(name, std::move(*cause)));
      keep(unit.wait);
      std::vector<action::TellNotice> unstopped;
      for (MemberState& member : unit.members) {
        if (std::optional<Cause> cause = take_if_over(member.wait, now); cause && cause->code == Code::stop_overdue) {
          unstopped.push_back({member.name, std::move(*cause)});
        } else if (cause) {
          member_overdue(unit, member, std::move(*cause));
        }
        keep(member.wait);
      }
      // Members that were stopped together are late together, and there may be thousands.
      if (unstopped.size() > 1)
        unstopped.front().source += fmt::format(", like {} more of {},", unstopped.size() - 1, name);
      if (!unstopped.empty()) actions_.emplace_back(std::move(unstopped.front()));
    }
  }
  for (const Wait* wait :
       {&state_.first_cause, &state_.start_up, &state_.deadline, &state_.silence, &state_.stage_wait, &state_.haste})
    keep(*wait);
}

void Transition::start_up_overdue(Cause cause) {
  for (const auto& [name, unit] : state_.units) {
    if (!unit.holds_up_start || unit.was_ready || unit.is_stopped()) continue;
    const UnitState& late = first_obstacle(state_, unit);
    const auto member = std::find_if_not(late.members.begin(), late.members.end(), std::mem_fn(&MemberState::is_ready));
    if (member != late.members.end()) return end(Verdict::failed(timed_out(late, *member)));
  }
  end(Verdict::failed(Failure::of_muster("", std::move(cause))));
}

void Transition::on(input::Fault fault) {
  Verdict verdict = Verdict::failed(Failure::of_muster(std::move(fault.source), std::move(fault.cause)));
  if (verdict.cause.exit.cause.code == Code::bad_input) verdict.cause.exit.status = status_bad_input;
  end(std::move(verdict));
}

void Transition::on(input::Lost lost) {
  // Pods that cannot be seen can still be reached, and the session is still this coordinator's.
  if (lost.cause.code != Code::pods_unseen) state_.lost = true;
  if (lost.cause.code == Code::taken_over) give_up_results();
  if (state_.lost) hasten_results();
  end(Verdict::failed(Failure::of_muster("", std::move(lost.cause))));
  if (state_.stage == Stage::held && state_.lost) begin_teardown();
}

void Transition::on(input::Stop stop) {
  state_.stop_asked = true;
  // A failure that was set aside has come before the stop.
  decide_set_aside();
  end({Outcome::Cause::stopped, {"", {Exit::Kind::exited, stop.status, std::move(stop.cause)}}});
  if (state_.stage == Stage::held) begin_teardown();
}

void Transition::on(input::Hurry) {
  if (std::exchange(state_.hurried, true)) {
    if (state_.haste.cause) give_up_results();
    return;
  }
  actions_.emplace_back(action::Hurry{});
  hasten_results();
}

void Transition::on(input::EndpointsFound found) {
  if (state_.verdict || state_.announcement != Announcement::finding_endpoints) return;
  state_.announcement = Announcement::made;
  state_.endpoints = std::move(found.endpoints);
  state_.start_up = {};
  state_.last_progress = around_.now;
  actions_.emplace_back(action::TellReady{});
  actions_.emplace_back(action::Save{});
}

void Transition::on(input::NotKept not_kept) {
  if (!not_kept.problem || !state_.verdict) return;
  actions_.emplace_back(action::TellNotice{"", not_kept.problem});
  state_.verdict->problems.push_back(std::move(not_kept.problem));
}

void Transition::on(input::Released released) {
  state_.stage = Stage::ended;
  on(input::NotKept{std::move(released.problem)});
}

void Transition::end(Verdict verdict) {
  if (state_.verdict) return;
  // Nothing is told while the other failures are gathered, since the verdict that is told next holds them all.
  const std::size_t told = actions_.size();
  Verdict& settled = state_.verdict.emplace(std::move(verdict));
  state_.start_up = state_.deadline = state_.silence = state_.stage_wait = {};
  for (Failure& late : std::exchange(state_.late_failures, {})) settled.add_other(std::move(late));
  decide_set_aside();
  if (settled.kind == Outcome::Cause::failed) {
    for (SetAside& suspect : suspects()) settled.add_other(std::move(suspect.failure));
  }
  const auto is_failure = [](const Action& action) { return std::holds_alternative<action::TellFailure>(action); };
  actions_.erase(std::remove_if(actions_.begin() + static_cast<std::ptrdiff_t>(told), actions_.end(), is_failure),
                 actions_.end());
  actions_.emplace_back(action::TellEnding{settled});

  const bool failed = settled.kind == Outcome::Cause::failed || settled.kind == Outcome::Cause::error;
  if (state_.stage == Stage::claiming) {
    state_.stage = Stage::releasing;
    actions_.emplace_back(action::Release{});
  } else if (failed && state_.settings.keep_on_failure > 0s && !state_.stop_asked && !state_.lost) {
    state_.stage = Stage::held;
    wait_for(state_.stage_wait, {Code::held}, state_.settings.keep_on_failure);
    actions_.emplace_back(action::Save{});
    actions_.emplace_back(action::TellNotice{"", state_.stage_wait.cause});
  } else {
    begin_teardown();
  }
}

/// Tasks go first, so that they stop in good order and their results are complete.
void Transition::begin_teardown() {
  state_.stage = Stage::stopping_tasks;
  state_.stage_wait = {};
  for (auto& [name, unit] : state_.units) {
    if (!unit.rules.is_role) stop_unit(unit);
  }
}

void Transition::settle() {
  do {
    while (!changed_hosts_.empty()) {
      host_changed(changed_hosts_.front());
      changed_hosts_.pop_front();
    }
    if (std::exchange(turns_stale_, false)) {
      for (auto& [name, unit] : state_.units) take_turn(unit);
    }
  } while (advance_stage() || !changed_hosts_.empty() || turns_stale_);
}

bool Transition::advance_stage() {
  const Stage before = state_.stage;
  if (before == Stage::running || before == Stage::finishing) announce_if_ready();
  if (before == Stage::finishing) {
    finish_if_due();
  } else if (before == Stage::stopping_tasks && all_gone(state_, false)) {
    state_.stage = Stage::collecting;
    collect_all();
  } else if (before == Stage::collecting && state_.collections == 0) {
    state_.stage = Stage::stopping_roles;
    for (auto& [name, unit] : state_.units) stop_unit(unit);
  } else if (before == Stage::stopping_roles && all_gone(state_, true)) {
    state_.stage = Stage::releasing;
    if (state_.verdict) state_.verdict->problems = std::exchange(state_.lost_results, {});
    actions_.emplace_back(action::Release{});
  }
  return state_.stage != before;
}

void Transition::announce_if_ready() {
  if (state_.announcement != Announcement::not_yet || state_.plan.suspended) return;
  action::FindEndpoints find;
  for (const auto& [name, unit] : state_.units) {
    if (!unit.holds_up_start || unit.is_stopped()) continue;
    if (!unit.was_ready) return;
    find.units.push_back(name);
  }
  state_.announcement = Announcement::finding_endpoints;
  actions_.emplace_back(std::move(find));
}

}  // namespace muster::machine
