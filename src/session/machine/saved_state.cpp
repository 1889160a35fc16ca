#include "session/machine/saved_state.hpp"

#include "plan/names.hpp"
#include "plan/stored_names.hpp"
#include "session/machine/transition.hpp"

namespace muster {

template <>
struct fields::Own<Code> {
  static Json write(Code code) { return Json(code_name(code)); }
  static void read(Field from, Code& code) { code = code_named(from.text()); }
};

BOOST_DESCRIBE_ENUM(Member::State, waiting, starting, running, ready, restarting, done, failed, stopped)
BOOST_DESCRIBE_ENUM(Outcome::Cause, finished, failed, stopped, error)
BOOST_DESCRIBE_ENUM(Exit::Kind, exited, killed, not_run, unavailable, disrupted, again, unknown)
BOOST_DESCRIBE_ENUM(Complaint::Kind, none, own, peer)
MUSTER_FIELDS(Cause, code, subject, reason, message, number, duration, hint, because)
MUSTER_FIELDS(Exit, kind, status, cause)
MUSTER_FIELDS(Complaint, kind, line)
MUSTER_FIELDS(Failure, source, exit, restarts, complaint, last_lines)
MUSTER_FIELDS(FailureGroup, first, sources)
MUSTER_FIELDS(Verdict, kind, cause, others, problems)

namespace machine {

BOOST_DESCRIBE_ENUM(UnitState::Stage, held_back, preparing, active, leaving, clearing, gone)
BOOST_DESCRIBE_ENUM(SessionState::Stage, claiming, running, finishing, held, stopping_tasks, collecting, stopping_roles,
                    releasing, ended)

namespace {
using State = Member::State;

/// The fields mean what those of `MemberState` do. Their names are a stored format.
struct SavedMembers {
  /// How many members in a row are like this.
  int count = 1;
  State state = State::waiting;
  Cause detail;
  int restarts = 0;
  int restarts_used = 0;
  int started_as = 0;
  int quick_failures = 0;
  std::optional<Duration> restart_delay;
  bool due = false;
  bool retired = false;
  bool returning = false;
  bool live = false;
  bool leaving = false;
  bool halted = false;
  bool doomed = false;
  bool open = false;
  bool collected = false;
  Cause uncollected;

  bool operator==(const SavedMembers&) const = default;
};

struct SavedUnit {
  int serial = 0;
  UnitState::Stage stage = UnitState::Stage::held_back;
  bool was_ready = false;
  bool holds_up_start = false;
  bool removed = false;
  std::optional<Failure> failure;
  std::vector<SavedMembers> members;
  bool awaits_turn = false;
};

struct SavedState {
  Plan plan;
  SessionState::Stage stage = SessionState::Stage::claiming;
  /// It is set once the session has been ready.
  std::optional<Endpoints> endpoints;
  std::map<std::string, SavedUnit> units;
  std::map<std::string, int> restarts_used;
  std::optional<int> restarts_left;
  int units_added = 0;
  std::optional<Verdict> verdict;
  std::vector<Failure> late_failures;
  std::vector<Cause> lost_results;
  bool stop_asked = false;
  bool has_warned_of_workspaces = false;
  std::optional<Duration> queued_since;
  Duration time_queued{};
  int reruns = 0;
  int reruns_used = 0;
};

MUSTER_FIELDS(SavedMembers, count, state, detail, restarts, restarts_used, started_as, quick_failures, restart_delay,
              due, retired, returning, live, leaving, halted, doomed, open, collected, uncollected)
MUSTER_FIELDS(SavedUnit, serial, stage, was_ready, holds_up_start, removed, failure, members, awaits_turn)
MUSTER_FIELDS(SavedState, plan, stage, endpoints, units, restarts_used, restarts_left, units_added, verdict,
              late_failures, lost_results, stop_asked, has_warned_of_workspaces, queued_since, time_queued, reruns,
              reruns_used)

SavedMembers saved_form_of(const MemberState& member) {
  return {.state = member.state,
          .detail = member.state >= State::restarting ? member.detail : Cause{},
          .restarts = member.restarts,
          .restarts_used = member.restarts_used,
          .started_as = member.started_as,
          .quick_failures = member.quick_failures,
          .restart_delay = member.restart_delay,
          .due = member.due,
          .retired = member.retired,
          .returning = member.returning,
          .live = member.live,
          .leaving = member.leaving,
          .halted = member.halt != MemberState::Halt::no,
          .doomed = member.doomed,
          .open = member.open,
          .collected = member.collected && !member.collecting,
          .uncollected = member.uncollected};
}

void restore(MemberState& member, const SavedMembers& saved) {
  member = {.name = member.name,
            .index = member.index,
            .state = saved.state,
            .detail = saved.detail,
            .restarts = saved.restarts,
            .restarts_used = saved.restarts_used,
            .quick_failures = saved.quick_failures,
            .due = saved.due,
            .retired = saved.retired,
            .returning = saved.returning,
            .restart_delay = saved.restart_delay,
            .live = saved.live,
            .started_as = saved.started_as,
            .halt = saved.halted ? MemberState::Halt::halting : MemberState::Halt::no,
            .doomed = saved.doomed,
            // An end that has not been decided on yet is reported once more.
            .exited = saved.state == State::done || saved.state == State::failed,
            .leaving = saved.leaving,
            .open = saved.open,
            .collected = saved.collected,
            .uncollected = saved.uncollected};
}

void restore(UnitState& unit, const SavedUnit& saved) {
  unit.serial = saved.serial;
  unit.stage = saved.stage;
  unit.was_ready = saved.was_ready;
  unit.holds_up_start = saved.holds_up_start;
  unit.removed = saved.removed;
  unit.failure = saved.failure;
  unit.awaits_turn = saved.awaits_turn;
  int index = 0;
  for (const SavedMembers& alike : saved.members) {
    for (const int end = index + alike.count; index < end; ++index) {
      // Those that scaling has removed are not in the plan.
      if (index == std::ssize(unit.members))
        unit.members.push_back({.name = replica_name(unit.name, index), .index = index});
      MemberState& member = unit.members.at(index);
      restore(member, alike);
      count_member(unit, member, 1);
      unit.live_count += member.live ? 1 : 0;
    }
  }
}

void forget_results(SessionState& state) {
  for (auto& [name, unit] : state.units) {
    for (MemberState& member : unit.members) {
      if (!std::exchange(member.collected, false) || member.live) continue;
      member.uncollected = {Code::results_lost, member.name, "", "they were in the pod of an earlier coordinator"};
      if (unit.stage != UnitState::Stage::gone) continue;
      (state.stage >= SessionState::Stage::releasing && state.verdict ? state.verdict->problems : state.lost_results)
          .push_back(member.uncollected);
      break;
    }
  }
}

}  // namespace

Json save_state(const SessionState& state) {
  SavedState saved{.plan = state.plan,
                   .stage = state.stage,
                   .restarts_left = state.restarts_left,
                   .units_added = state.units_added,
                   .verdict = state.verdict,
                   .late_failures = state.late_failures,
                   .lost_results = state.lost_results,
                   .stop_asked = state.stop_asked,
                   .has_warned_of_workspaces = state.has_warned_of_workspaces,
                   .queued_since = state.queued_since,
                   .time_queued = state.time_queued,
                   .reruns = state.reruns,
                   .reruns_used = state.reruns_used};
  saved.plan.origins.clear();
  if (state.announcement == SessionState::Announcement::made) saved.endpoints = state.endpoints;
  for (const auto& [key, group] : state.groups) saved.restarts_used[key] = group.restarts_used;
  for (const auto& [name, unit] : state.units) {
    std::vector<SavedMembers>& members = (saved.units[name] = {unit.serial,
                                                               unit.stage,
                                                               unit.was_ready,
                                                               unit.holds_up_start,
                                                               unit.removed,
                                                               unit.failure,
                                                               {},
                                                               unit.awaits_turn})
                                             .members;
    for (const MemberState& member : unit.members) {
      SavedMembers next = saved_form_of(member);
      if (!members.empty()) next.count = members.back().count;
      if (!members.empty() && next == members.back()) {
        ++members.back().count;
      } else {
        members.emplace_back(std::move(next)).count = 1;
      }
    }
  }
  return fields::write(saved);
}

SessionState restore_state(const Json& saved, const Settings& settings, bool has_results) {
  SavedState read;
  fields::read(saved, read);
  SessionState state = initial_state(std::move(read.plan), settings);
  state.stage = read.stage;
  if (read.endpoints) state.announcement = SessionState::Announcement::made;
  state.endpoints = read.endpoints.value_or(Endpoints());
  for (const auto& [name, unit] : read.units) restore(state.units.at(name), unit);
  for (const auto& [key, used] : read.restarts_used) state.groups[key].restarts_used = used;
  state.restarts_left = read.restarts_left;
  state.units_added = read.units_added;
  state.verdict = std::move(read.verdict);
  state.late_failures = std::move(read.late_failures);
  state.lost_results = std::move(read.lost_results);
  state.stop_asked = read.stop_asked;
  state.has_warned_of_workspaces = read.has_warned_of_workspaces;
  // The backend tells the reason again.
  if (read.queued_since) state.queued = {Code::queued};
  state.queued_since = read.queued_since;
  state.time_queued = read.time_queued;
  state.reruns = read.reruns;
  state.reruns_used = read.reruns_used;
  if (!has_results) forget_results(state);
  return state;
}

Plan plan_in(const Json& saved) {
  Plan plan;
  fields::read(Field(saved)["plan"], plan);
  return plan;
}

}  // namespace machine
}  // namespace muster
