#pragma once

// What starts, restarts, waits and ends in a session: a function from a state and an input to the next state and a list
// of actions. It does no I/O. The coordinator's coroutines carry out the actions, and report back with inputs.

#include <functional>
#include <memory>
#include <variant>

#include "session/machine/state.hpp"

namespace muster::machine {

namespace input {

/// The session has begun to claim its name. Its time is zero.
struct Began {};
struct Claimed {};
/// It comes in place of `Claimed`, when the state has been restored from what an earlier coordinator has saved.
struct Adopted {};
/// The time `SessionState::alarm` has come.
struct Alarm {};
/// muster cannot go on with the session.
struct Fault {
  Cause cause;
  /// What the cause's sentence follows, if anything.
  std::string source;
};
/// The backend can no longer keep the session.
struct Lost {
  Cause cause;
};
struct Stop {
  Cause cause;
  int status = 0;
};
struct Hurry {};
/// The replicas wait to be admitted, for this reason. It comes again when the reason changes.
struct Queued {
  Cause cause;
};
struct Admitted {};
/// The session has to give up all of its replicas, and begins anew. `Admitted` follows in time.
struct Requeue {
  Cause cause;
};
/// A suspended session is to start.
struct Resume {};

// These four throw `InputError`, and then change nothing. The specs are behind pointers because every replica's
// coroutines reserve room for several inputs.
struct AddRole {
  std::shared_ptr<const RoleSpec> role;
};
struct AddTask {
  std::shared_ptr<const TaskSpec> task;
};
struct Remove {
  std::string unit;
};
struct Scale {
  std::string role;
  int replicas = 0;
};

// The answers to actions.
struct Prepared {
  std::string unit;
};
struct UnitFault {
  std::string unit;
  Cause cause;
  /// The member that it is about, if any.
  std::string source;
};
struct Cleared {
  std::string unit;
};
/// A run is `starting`, `running` or `ready`.
struct Progress {
  MemberId member;
  Member::State state = Member::State::starting;
  Cause detail;
  std::string host;
  std::string node;
  bool open = false;
};
/// A run's program has ended, with any status.
struct Exited {
  MemberId member;
  Failure end;
  /// A replica's address may come only with its end.
  std::string host;
};
/// The cluster has begun to end a replica, whose program may still be using its grace period.
struct Doomed {
  MemberId member;
};
/// All of a replica's programs have stopped.
struct Halted {
  MemberId member;
};
/// It may come at any time after `Halt`, also in answer to the `Start` that follows. The run is then to be removed.
struct Spent {
  MemberId member;
};
struct Examined {
  bool has_stalled = false;
};
/// muster could not do its part for a run, such as to deliver its files.
struct RunFault {
  MemberId member;
  Cause cause;
};
struct Collected {
  MemberId member;
  /// It has no code if all went well.
  Cause problem;
};
struct Gone {
  MemberId member;
};
struct EndpointsFound {
  Endpoints endpoints;
};
/// Something that was to outlast the session is lost, after its replicas have gone.
struct NotKept {
  Cause problem;
};
struct Released {
  Cause problem;
};

}  // namespace input

using Input =
    std::variant<input::Began, input::Claimed, input::Adopted, input::Doomed, input::Halted, input::Spent,
                 input::Examined, input::Alarm, input::Fault, input::Lost, input::Stop, input::Hurry, input::AddRole,
                 input::AddTask, input::Remove, input::Scale, input::Prepared, input::UnitFault, input::Cleared,
                 input::Progress, input::Exited, input::RunFault, input::Collected, input::Gone, input::EndpointsFound,
                 input::NotKept, input::Released, input::Queued, input::Admitted, input::Requeue, input::Resume>;

namespace action {

/// A role is held back, so make its replicas now if the backend can hold their programs. `Start` takes them over, and
/// `Clear` removes those that are left. It has no answer, and may come more than once.
struct MakeEarly {
  std::string unit;
};
/// Remove the replicas that were made early, and that no run has taken over. It has no answer.
struct DropEarly {};
/// Pack a unit's files and make its Services. The answer is `Prepared` or `UnitFault`.
struct Prepare {
  std::string unit;
};
/// Undo `Prepare`, however far that has come. The answer is `Cleared`.
struct Clear {
  std::string unit;
};
/// What is known of a run that an earlier coordinator has begun.
struct Adoption {
  bool was_open = false;
  bool was_ready = false;
  /// It is only to be read to its end, or removed. Nothing of it may start.
  bool is_over = false;
};
/// Begin a run, in the member's replica if that is halted. The last of its answers is `Gone`.
struct Start {
  MemberId member;
  std::vector<MemberId> hosts;
  std::optional<Adoption> adoption;
};
/// Stop a replica's programs, and keep the replica. The answer is `Halted` or `Spent`.
struct Halt {
  MemberId member;
};
/// Make sure that the programs are silent, and not just out of reach, and show their stacks if so. The answer is
/// `Examined`.
struct Examine {};
/// Remove a run. The backend puts a limit on how long that takes.
struct Stop {
  MemberId member;
};
/// The answer is `Collected`.
struct Collect {
  MemberId member;
};
/// End every `Collect` that is under way.
struct GiveUpResults {};
/// Skip the grace periods.
struct Hurry {};
/// The answer is `EndpointsFound` or `Fault`.
struct FindEndpoints {
  std::vector<std::string> units;
};
/// Bring the session's record on this machine up to date.
struct Save {};
/// Give up the claim, or the session's name and the rest of its objects. The answer is `Released`.
struct Release {};

// These tell the user, and have no answer.
struct TellMember {
  MemberId id;
  MemberState member;
  bool is_replica = false;
};
struct TellReady {};
struct TellNotice {
  /// The member that it is about, if any.
  std::string source;
  Cause cause;
};
/// A failure that does not decide the outcome.
struct TellFailure {
  enum class Why : std::uint8_t { optional, after_success, after_failure };
  Failure failure;
  Why why = Why::optional;
};
struct TellEnding {
  Verdict verdict;
};

}  // namespace action

using Action = std::variant<action::MakeEarly, action::DropEarly, action::Prepare, action::Clear, action::Start,
                            action::Halt, action::Examine, action::Stop, action::Collect, action::GiveUpResults,
                            action::Hurry, action::FindEndpoints, action::Save, action::Release, action::TellMember,
                            action::TellReady, action::TellNotice, action::TellFailure, action::TellEnding>;

/// What the machine may look at besides its state.
struct Surroundings {
  /// The time since the session began.
  Duration now{};
  /// The last lines of a member's run, which are none if it has no run.
  std::function<std::vector<std::string>(const MemberId&)> last_lines;
  /// Throws `InputError` if the backend cannot run a plan to which the session is about to change.
  std::function<void(const Plan&)> check;
  /// When any program last wrote anything.
  Duration last_output{};
};

/// The plan must be valid.
SessionState initial_state(Plan plan, const Settings& settings);

/// Turns `state` into the next one. It does that in place, since a copy for each input would cost too much with
/// thousands of members. The actions are to be carried out in their order.
std::vector<Action> advance(SessionState& state, Input input, const Surroundings& surroundings);

/// Throws `InputError`, with the nearest name, if there is no such unit.
const UnitState& unit_named(const SessionState& state, const std::string& name);

}  // namespace muster::machine
