#include "session/machine/saved_state.hpp"

#include "plan/stored_names.hpp"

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
BOOST_DESCRIBE_ENUM(SessionState::Announcement, not_yet, finding_endpoints, made)
MUSTER_FIELDS(Wait, cause, limit)
MUSTER_FIELDS(MemberId, unit, index)
MUSTER_FIELDS(MemberState, name, index, state, detail, again_in, host, node, restarts, restarts_used, wait, due,
              retired, returning, restart_delay, live, run_number, exited, leaving, open, collecting, collected,
              uncollected)
MUSTER_FIELDS(UnitRules, is_role, has_program, has_probe, collects, optional, min_ready, restart, group, grace,
              finish_within, prerequisites, addressed, hosts, one_host_each)
MUSTER_FIELDS(UnitState, name, rules, stage, held_for, wait, members, width, was_ready, holds_up_start, removed,
              failure, ready_count, done_count, failed_count, returning_count, live_count)
MUSTER_FIELDS(GroupState, restarts_used, leaving)
MUSTER_FIELDS(SetAside, member, run_number, failure)
MUSTER_FIELDS(Settings, timeout, keep_on_failure, assigns_addresses_late)
MUSTER_FIELDS(SessionState, plan, settings, stage, announcement, endpoints, units, groups, restarts_left, runs_started,
              verdict, set_aside, late_failures, lost_results, finishing_since, collections, stop_asked, hurried, lost,
              gave_up_results, start_up, deadline, first_cause, stage_wait, haste, alarm)

Json save_state(const SessionState& state) { return fields::write(state); }

SessionState restore_state(const Json& saved) {
  SessionState state;
  fields::read(saved, state);
  return state;
}

}  // namespace machine
}  // namespace muster
