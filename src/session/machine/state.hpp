#pragma once

// All that decides what a session does next, as one plain value. It holds no pointer and no handle, and its times count
// from the session's start, so it can be copied. docs/architecture.md has a picture of its stages.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "muster/session.hpp"
#include "status/verdict.hpp"

namespace muster::machine {

constexpr Duration never = Duration::max();

/// A wait that the machine ends by itself when its limit has come.
struct Wait {
  /// What it is a wait for, in the words that are used if the limit passes. It has no code while nothing waits.
  Cause cause;
  /// It is `never` only where the user has turned the timeout off.
  Duration limit = never;
};

struct MemberId {
  std::string unit;
  int index = 0;

  auto operator<=>(const MemberId&) const = default;
};

struct MemberState {
  /// A replica can stay while its programs are stopped, so that they can start in it again.
  enum class Halt : std::uint8_t { no, halting, halted };

  std::string name;
  int index = 0;
  Member::State state = Member::State::waiting;
  /// Why it waits, or how it has ended.
  Cause detail;
  /// The delay that is shown after `detail`, for the member whose exit has caused a restart.
  std::optional<Duration> again_in;
  std::string host;
  std::string node;
  int restarts = 0;
  /// The restarts that count against its limit, if it restarts alone.
  int restarts_used = 0;
  /// How many of its runs in a row have failed soon after their start.
  int quick_failures = 0;
  Wait wait;

  /// It should get a run as soon as it can.
  bool due = true;
  /// The role has shrunk below it. It keeps its place, and serves again if the role grows.
  bool retired = false;
  /// It is being restarted, and is not ready again yet.
  bool returning = false;
  /// Set from when a restart is decided until all who restart with it are gone. It holds the delay that follows.
  std::optional<Duration> restart_delay;

  /// Its group starts again only once it is halted or gone.
  bool holds_up_group = false;

  // A run lasts from the action `Start` to the input `Gone`, or to the next `Start` if it is halted. A replica's run
  // outlasts its program.
  bool live = false;
  /// What `restarts` was, and the time, when the run began.
  int started_as = 0;
  Duration started_at{};
  /// What its programs report from now on changes nothing.
  Halt halt = Halt::no;
  /// The cluster has begun to end its replica, and `Exited` is still to come.
  bool doomed = false;
  /// Its programs cannot start again in its replica.
  bool spent = false;
  /// It rises with each run in the session, so it tells which of two runs began first.
  std::int64_t run_number = 0;
  /// The run's program has ended.
  bool exited = false;
  /// muster has decided to remove the run. What the run reports from then on changes nothing.
  bool leaving = false;
  /// The run has come far enough to have results.
  bool open = false;
  bool collecting = false;
  bool collected = false;
  /// Why the results of its latest run were not collected, if they were not.
  Cause uncollected;

  /// A member that has exited with status 0 counts as ready too.
  [[nodiscard]] bool is_ready() const noexcept { return state == Member::State::ready || state == Member::State::done; }
  /// Whether other members can run in it, or be given its address.
  [[nodiscard]] bool can_host() const noexcept { return is_ready() && is_heeded() && !doomed; }
  /// It has a run whose reports count.
  [[nodiscard]] bool is_heeded() const noexcept { return live && !leaving && halt == Halt::no; }
  /// Nothing of an earlier run stands in the way of its next one.
  [[nodiscard]] bool is_at_rest() const noexcept { return !live || (halt == Halt::halted && !leaving); }
};

/// What the plan says about a unit, in the form in which the machine asks for it.
struct UnitRules {
  bool is_role = false;
  /// Whether it runs a program, which an idle role does not.
  bool has_program = true;
  bool has_probe = false;
  bool collects = false;
  bool optional = false;
  std::optional<int> min_ready;
  Restart restart;
  /// The key of its group in `SessionState::groups`. It is empty if each member restarts alone.
  std::string group;
  Duration grace{};
  Duration finish_within{};
  std::vector<std::string> prerequisites;
  /// The roles whose IP addresses its values use, and that are sure to get them without it.
  std::vector<std::string> addressed;
  /// The roles whose replicas it runs in, or has in its `hosts`.
  std::vector<std::string> hosts;
  /// Each of its members needs only the replica of its own index.
  bool one_host_each = false;
  // These are as in `RoleSpec`.
  std::optional<int> parallelism;
  int tolerated_failures = 0;
  std::vector<std::string> after_success;
  RoleSpec::Sequel on_failure = RoleSpec::Sequel::fail;
  RoleSpec::Sequel on_fatal_status = RoleSpec::Sequel::fail;
};

struct UnitState {
  enum class Stage : std::uint8_t {
    held_back,  ///< It waits for other units, whose own waits have limits.
    preparing,  ///< Its files are packed and its Services made.
    active,
    leaving,   ///< Its members' runs are being removed.
    clearing,  ///< Its Services are being removed.
    gone,
  };

  std::string name;
  /// It tells the unit from an earlier one of its name.
  int serial = 0;
  UnitRules rules;
  Stage stage = Stage::held_back;
  /// What it is held back for.
  Cause held_for;
  /// It is active, but the session has begun anew, so it waits for other units once more.
  bool awaits_turn = false;
  Wait wait;
  std::vector<MemberState> members;
  /// How many members are not retired. They come first.
  int width = 0;
  /// Enough of it has been ready once. A later restart does not take that back.
  bool was_ready = false;
  /// The session counts as ready only once this unit is.
  bool holds_up_start = false;
  /// It is taken out of the plan once it is gone.
  bool removed = false;
  /// Why an optional task has failed, or the first of the failures that a role tolerates.
  std::optional<Failure> failure;

  // Counts of members, so that no input has to look at all of them.
  int ready_count = 0;
  int done_count = 0;
  int failed_count = 0;
  int returning_count = 0;
  int live_count = 0;

  [[nodiscard]] bool is_stopped() const noexcept { return stage >= Stage::leaving; }
  [[nodiscard]] bool has_ended() const noexcept { return done_count + failed_count >= width; }
  /// How many of its members, from the first, may have started by now.
  [[nodiscard]] int places() const noexcept { return done_count + failed_count + rules.parallelism.value_or(width); }
};

/// Members that restart together.
struct GroupState {
  int restarts_used = 0;
  /// How many of their runs have to go before they start again.
  int leaving = 0;
};

/// A failure that looks like the effect of another, and is set aside until that other one shows.
struct SetAside {
  MemberId member;
  std::int64_t run_number = 0;
  Failure failure;
};

struct Settings {
  /// Zero means no limit.
  Duration timeout{};
  Duration keep_on_failure{};
  /// As `Backend::Traits` has it.
  bool assigns_addresses_late = false;
};

struct SessionState {
  enum class Stage : std::uint8_t {
    claiming,
    running,
    finishing,  ///< What `until` names has succeeded, and other roles get their `finish_within`.
    held,       ///< It has failed, and is kept for a look.
    stopping_tasks,
    collecting,
    stopping_roles,
    releasing,
    ended,
  };
  enum class Announcement : std::uint8_t { not_yet, finding_endpoints, made };

  Plan plan;
  Settings settings;
  Stage stage = Stage::claiming;
  Announcement announcement = Announcement::not_yet;
  Endpoints endpoints;
  std::map<std::string, UnitState> units;
  std::map<std::string, GroupState> groups;
  std::optional<int> restarts_left;
  /// How often it has begun anew after a failure, and how many of those count against the plan's limit.
  int reruns = 0;
  int reruns_used = 0;
  std::int64_t runs_started = 0;
  int units_added = 0;
  /// When the programs were last known not to be stalled, apart from their output.
  Duration last_progress{};
  bool has_warned_of_workspaces = false;
  /// Why the session may not have its replicas yet, and since when. No limit of its start passes meanwhile.
  Cause queued;
  std::optional<Duration> queued_since;
  /// How long it has been queued before that.
  Duration time_queued{};

  /// Set once the outcome is settled. Nothing starts from then on.
  std::optional<Verdict> verdict;
  std::vector<SetAside> set_aside;
  /// The members that have failed, or had to be stopped, after `until` had succeeded.
  std::vector<Failure> late_failures;
  /// Why the results of some replicas are lost.
  std::vector<Cause> lost_results;
  Duration finishing_since{};
  bool has_told_of_finishing = false;
  int collections = 0;
  bool stop_asked = false;
  bool hurried = false;
  /// The session is no longer this coordinator's, or its backend cannot be reached.
  bool lost = false;
  /// No more results are collected.
  bool gave_up_results = false;

  Wait start_up;
  Wait deadline;
  /// The wait for the next look at whether the programs have stalled.
  Wait silence;
  /// The wait for the failure that explains those in `set_aside`.
  Wait first_cause;
  /// The wait of the stages `finishing` and `held`, or the pause before a rerun.
  Wait stage_wait;
  /// The wait for results that are being collected while the session is hurried or lost.
  Wait haste;
  /// No limit comes before this time, at which the machine needs the input `Alarm`.
  Duration alarm = never;
};

}  // namespace muster::machine
