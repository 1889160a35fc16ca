#pragma once

// One call of `advance`. Only the files of this folder use it, and each of them defines one section of it.

#include <deque>

#include "process/restart.hpp"
#include "session/machine/machine.hpp"

namespace muster::machine {

/// Makes the state of one of the plan's units.
UnitState make_unit(const Plan& plan, const std::string& name, const Settings& settings);
/// Adds a member to its unit's counts of states, or with a `step` of -1 takes it out.
void count_member(UnitState& unit, const MemberState& member, int step);
/// Restarts in place do not wait, so this is what keeps a program that fails at once from being started without pause.
Duration pause_after(int quick_failures);
/// The limit of a wait has passed. It takes the wait's cause, and leaves no wait.
std::optional<Cause> take_if_over(Wait& wait, Duration now);

class Transition {
 public:
  Transition(SessionState& state, const Surroundings& surroundings) : state_(state), around_(surroundings) {}

  std::vector<Action> run(Input input) &&;

 private:
  // stages.cpp: the session as a whole.
  void on(input::Began);
  void on(input::Claimed);
  void on(input::Alarm);
  void on(input::Fault fault);
  void on(input::Lost lost);
  void on(input::Stop stop);
  void on(input::Hurry);
  void on(input::EndpointsFound found);
  void on(input::NotKept not_kept);
  void on(input::Released released);
  /// Draws the consequences of what has changed, until there are none left.
  void settle();
  /// Returns whether it has moved on to another stage.
  bool advance_stage();
  void announce_if_ready();
  void start_up_overdue(Cause cause);
  void end(Verdict verdict);
  void begin_teardown();
  /// Begins a wait. A `length` of `never` gives it no limit.
  void wait_for(Wait& wait, Cause cause, Duration length);
  [[nodiscard]] Duration timeout() const;

  // units.cpp: their order, and changes to the plan.
  void on(const input::AddRole& added);
  void on(const input::AddTask& added);
  void on(input::Remove removal);
  void on(input::Scale scale);
  void on(input::Prepared prepared);
  void on(input::UnitFault fault);
  void on(input::Cleared cleared);
  void add_unit(Plan next, const std::string& name);
  void erase_unit(const std::string& name);
  void take_turn(UnitState& unit);
  void stop_unit(UnitState& unit);
  void clear_if_empty(UnitState& unit);

  // members.cpp: their runs, and the replicas that they need.
  void on(input::Progress progress);
  void on(input::Gone gone);
  void set(UnitState& unit, MemberState& member, Member::State state, Cause detail = {},
           std::optional<Duration> again_in = {});
  void note_readiness(UnitState& unit);
  void start_if_due(UnitState& unit, MemberState& member);
  /// Under `parallelism`, it starts the member whose turn comes with the end of another.
  void fill_place(UnitState& unit);
  [[nodiscard]] std::vector<MemberId> hosts_of(const UnitState& unit, const MemberState& member) const;
  void remove_run(UnitState& unit, MemberState& member);
  void stop_run(UnitState& unit, MemberState& member);
  void wait_for_stop(const UnitState& unit, MemberState& member);
  void host_changed(const MemberId& id);
  void member_overdue(UnitState& unit, MemberState& member, Cause cause);
  [[nodiscard]] Failure timed_out(const UnitState& unit, const MemberState& member) const;

  // failures.cpp: who is to blame, and who restarts.
  void on(input::Exited exited);
  void on(input::RunFault fault);
  void decide(UnitState& unit, MemberState& member, Failure end);
  /// The member's policy as it holds now, with the restarts that it has used.
  [[nodiscard]] RestartCounter counter_for(const UnitState& unit, const MemberState& member);
  void restart(UnitState& unit, MemberState& member, const Failure& end, Duration delay);
  /// Calls `visit` for each member that restarts with `member`, and for that one too.
  void for_each_in_group(UnitState& unit, MemberState& member,
                         const std::function<void(UnitState&, MemberState&)>& visit);
  void begin_restart_delay(UnitState& unit, MemberState& member);
  void member_failed(UnitState& unit, MemberState& member, Failure failure);
  void unit_failed(UnitState& unit, Failure failure);
  [[nodiscard]] bool a_program_still_runs() const;
  /// The members that have printed an error of their own, and have not exited.
  [[nodiscard]] std::vector<SetAside> suspects() const;
  void first_cause_overdue();
  void decide_set_aside();

  // success.cpp: what ends a session well.
  void member_succeeded(UnitState& unit, const MemberState& member);
  void finish_if_due();
  void give_up_on(UnitState& unit);

  // rerun.cpp: beginning the whole session anew.
  /// The role's sequel to such an end, as far as the session still has reruns.
  [[nodiscard]] RoleSpec::Sequel sequel_of(const UnitState& unit, const Exit& exit) const;
  /// Returns false if no rerun follows this failure.
  bool rerun_after(UnitState& unit, MemberState& member, const Failure& failure);
  /// With `in_place`, the replicas stay that can.
  void begin_session_anew(bool in_place);
  void begin_anew(UnitState& unit, bool in_place);
  /// Whether a rerun still waits for its pause to pass, or for programs of the last run to go.
  [[nodiscard]] bool is_clearing_for_rerun() const;

  // in_place.cpp: stopping a replica's programs while the replica stays.
  void on(input::Doomed doomed);
  void on(input::Halted halted);
  void on(input::Spent spent);
  void halt_run(UnitState& unit, MemberState& member);
  /// Counts a failure of the member's own. It returns true if that is one too many for its place.
  bool wears_out(MemberState& member, const Exit& exit);
  /// Clears the way for a member's restart. Its replica stays if it `may_stay`, and its rules say so.
  void make_way(UnitState& unit, MemberState& member, bool may_stay);
  void stop_holding_up(UnitState& unit, MemberState& member);

  // stall.cpp: programs that have stopped writing.
  void on(input::Examined examined);
  void watch_silence();
  /// The members whose programs run, or none while their silence is excused.
  [[nodiscard]] std::vector<MemberId> expected_to_write() const;

  // queue.cpp: waiting to be admitted.
  void on(input::Queued queued);
  void on(input::Admitted);
  void on(input::Requeue requeue);
  void on(input::Resume);
  void set_queued(Cause cause);
  void leave_queue();
  /// Gives the waits of the session's start their whole length again.
  void renew_start_waits();
  void watch_deadline();

  // adoption.cpp: going on from a restored state.
  void on(input::Adopted);
  void resume_run(UnitState& unit, MemberState& member);
  void resume_unit(UnitState& unit);
  void resume_stage();

  // results.cpp: collecting them before a replica goes.
  void on(input::Collected collected);
  /// Returns whether its results are now being collected.
  bool collect(UnitState& unit, MemberState& member);
  void collect_all();
  void hasten_results();
  void give_up_results();

  UnitState& unit_of(const MemberId& id) { return state_.units.at(id.unit); }
  MemberState& member_of(const MemberId& id) { return unit_of(id).members.at(id.index); }

  SessionState& state_;
  const Surroundings& around_;
  std::vector<Action> actions_;
  /// Replicas that have become able or unable to host, of which their guests have not been told yet.
  std::deque<MemberId> changed_hosts_;
  /// A unit that is held back may be able to go on.
  bool turns_stale_ = false;
};

}  // namespace muster::machine
