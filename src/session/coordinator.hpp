#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "runtime/socket.hpp"
#include "session/files/earlier_results.hpp"
#include "session/members/run.hpp"
#include "status/inspection.hpp"

namespace muster {

/// What lets a session pass from one coordinator to the next.
struct Succession {
  /// Its key is empty for a session that cannot be adopted.
  Custody custody;
  /// What whoever makes the successor needs besides the plan. It is saved with the state, and is opaque here.
  std::string charter;
  /// A predecessor's run on this machine, if there is one.
  RunFolder earlier_run;
  /// The predecessor had its log and its results in a pod, or on a claim.
  bool was_detached = false;
  /// For a detached coordinator: how the names of the pods begin that may replace its own.
  std::string replacements;
};

/// The same options, with the state folder as an absolute path.
SessionOptions with_defaults(SessionOptions options);

/// What a saved state says before a coordinator is made for it. Throws `Error` for a version that it does not know.
std::pair<Plan, std::string> plan_and_charter_in(const std::string& saved_state);

/// Runs one session from claim to release. The state machine decides what happens; this carries out its actions, and
/// answers questions about the session. `Session` documents the calls that the two share.
class Coordinator {
 public:
  Coordinator(Plan plan, SessionOptions options, const BackendFactory& make = make_backend, Succession succession = {});

  Task<Outcome> run();
  void add(RoleSpec role);
  void add(TaskSpec task);
  Task<> remove(std::string name);
  Task<> scale(std::string role, int replicas);
  Task<bool> ready(std::string name);
  Task<> deliver(std::string role, std::string local, std::string remote);
  [[nodiscard]] std::vector<Member> members() const;
  void stop(std::string reason, int status);
  /// Stops it as `muster delete` does.
  void stop_for_deletion();
  void hurry();
  /// Starts a session that is suspended. Throws `InputError` if it is not.
  void start_suspended();
  /// As `Backend::until_saved`.
  Task<> until_saved() { return backend_->until_saved(); }

  /// Waits until the session has its name, and returns its run's folder, which is empty if it could not be made.
  Task<RunFolder> opened();
  [[nodiscard]] bool has_opened() const noexcept { return opened_.is_set(); }
  [[nodiscard]] const Plan& plan() const noexcept { return state_.plan; }
  [[nodiscard]] bool has(const std::string& name) const { return state_.units.contains(name); }
  [[nodiscard]] bool is_role(const std::string& name) const { return unit_named(state_, name).rules.is_role; }
  /// The session as `muster get` shows it, and as its record keeps it.
  [[nodiscard]] JobStatus status() const;
  /// It is set once the session is ending.
  [[nodiscard]] std::optional<Outcome> outcome() const;
  /// Why an optional task has failed, if it has.
  [[nodiscard]] std::optional<Outcome> failure(const std::string& name) const;
  /// The environment, folder and ports of a replica, for `muster exec`, `cp` and `forward` on this machine.
  [[nodiscard]] JsonObject surroundings(const std::string& replica) const;
  /// The addresses of a role or task that is ready: its Services' if it is exposed. It may wait for a load balancer.
  Task<Endpoints> endpoints(std::string name);
  /// A member's own `host:port`, whatever Service stands before it.
  [[nodiscard]] std::string address(const std::string& name, int index, const std::string& port) const {
    return values_.address({name, index}, port);
  }
  /// The kind and name of each object that the session has or will have in the cluster.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> objects() const { return backend_->objects(plan()); }
  /// Looks into all replicas and tasks that run. One that does not answer in time is marked so.
  Task<Inspections> inspect(agent::Inspect wanted);
  /// It changes when a successor has had to begin a new saved log.
  [[nodiscard]] const std::string& log_id() const noexcept { return log_id_; }
  /// What it would create. The result must not outlive it, nor be used once it runs.
  [[nodiscard]] std::vector<Described> manifests() const;

  /// The replica in which a role's or task's member runs now, or null.
  [[nodiscard]] std::shared_ptr<Replica> replica_of(const machine::MemberId& member) const;

  /// Whoever has packed one of the plan's files beforehand puts it here, by its path.
  std::map<std::string, std::shared_ptr<Mirror>> packed;
  /// If it is set before `run`, `breakpoint()` in the session's Python programs leads here.
  BreakpointHandler on_breakpoint;
  /// It is awaited when the replicas are gone and the name is still held. It must not throw, and needs its own limit.
  std::function<Task<>()> before_release;

  // detached.cpp: what a coordinator needs that outlives its client. The last five are for `before_release`.
  [[nodiscard]] Journal& journal() noexcept { return journal_; }
  /// The agent of a replica that is ready, and otherwise null.
  [[nodiscard]] std::shared_ptr<AgentClient> agent_of(const machine::MemberId& replica) const;
  /// Sees to it that two replicas have a copy of a folder, as far as there are any with an agent, until cancelled. They
  /// offer it to whoever has the secret half of `key`.
  Task<> keep_spares(std::string local, std::string remote, std::string key);
  /// The replicas that may get a spare.
  static std::vector<machine::MemberId> spare_keepers(const Plan& plan);
  /// The outcome will name this, and will not be a success.
  void add_problem(Cause problem) { feed(machine::input::NotKept{std::move(problem)}); }
  /// From now on the status has these, and those who look at the anchor see the session as ended unless they are
  /// stored.
  void show_results(KeptResults results);
  /// Removes all that the anchor owns for the session's replicas, and waits until the anchor shows the results.
  Task<> empty_out();
  /// Saves the run, and gives the `end` event. Only the first call does anything.
  Task<> announce_end();
  /// The folder below which the plan's `collect` puts its results, unless that is the current one.
  std::string results_folder;
  /// It is set once the session has been deleted, or is no longer this coordinator's.
  Latch dismissed;

 private:
  /// What the coordinator keeps for a unit besides its state. Its coroutines share it, since they can outlive the unit.
  struct UnitWork {
    UnitWork(Semaphore& transfers, Courier& courier) : deliveries(transfers, courier) {}

    Deliveries deliveries;
    /// These four are by the member's index.
    std::map<int, std::shared_ptr<EarlyReplica>> early;
    std::map<int, std::shared_ptr<Run>> runs;
    std::map<int, std::vector<Step>> timelines;
    /// The most bytes of memory that the earlier runs of a replica have used.
    std::map<int, std::uint64_t> peaks;
    Latch clearing;
    bool preparing = false;
    bool is_made_early = false;
  };
  /// A unit as the plan had it when a run began. One of the two is set.
  struct Spec {
    std::shared_ptr<const RoleSpec> role;
    std::shared_ptr<const TaskSpec> task;
  };

  // coordinator.cpp: the session's life, and the calls that change it.
  Task<> conduct(Scope& scope);
  Task<> claim(Scope& scope);
  Task<> ring_alarms();
  Task<> serve_breakpoints_here(Listener listener);
  Task<> release();
  /// Gives the state machine one input, and carries out what it asks for. It never waits.
  void feed(machine::Input input);
  void check(const Plan& plan) const;
  [[nodiscard]] Duration timeout() const;
  [[nodiscard]] Summary summary() const;
  Task<> deliver_to(machine::MemberId id, Delivery delivery, std::int64_t& served_run);
  void notice(const std::string& message);
  void emit(const Event& event);
  const std::shared_ptr<UnitWork>& work_of(const std::string& unit);
  /// It is null if the member has no run.
  [[nodiscard]] std::shared_ptr<Run> run_of(const machine::MemberId& id) const;

  // actions.cpp: one for each action of the state machine.
  void carry_out(const machine::action::MakeEarly& action);
  void carry_out(const machine::action::DropEarly& action);
  void carry_out(const machine::action::Prepare& action);
  void carry_out(const machine::action::Clear& action);
  void carry_out(const machine::action::Start& action);
  void carry_out(const machine::action::Halt& action);
  void carry_out(const machine::action::Stop& action);
  void carry_out(const machine::action::Collect& action);
  void carry_out(const machine::action::GiveUpResults& action);
  void carry_out(const machine::action::Hurry& action);
  void carry_out(const machine::action::FindEndpoints& action);
  void carry_out(const machine::action::Save& action);
  void carry_out(const machine::action::Release& action);
  void carry_out(const machine::action::TellMember& action);
  void carry_out(const machine::action::TellReady& action);
  void carry_out(const machine::action::TellNotice& action);
  void carry_out(const machine::action::TellFailure& action);
  void carry_out(const machine::action::TellEnding& action);
  Task<Delivery> pack_for_delivery(Transfer file);
  Task<> prepare(std::string unit, std::shared_ptr<UnitWork> work);
  Task<> clear(std::string unit, std::shared_ptr<UnitWork> work);
  [[nodiscard]] Turn turn_for(const machine::action::Start& action) const;
  Spec spec_of(const std::string& unit);
  Task<> live(std::shared_ptr<Run> run, std::shared_ptr<UnitWork> work, Spec spec, machine::action::Start action,
              Turn turn);
  Task<> attend(std::shared_ptr<Run> run, std::shared_ptr<UnitWork> work, Task<> life);
  Task<> collect(std::shared_ptr<Run> run);
  Task<> find_endpoints(std::vector<std::string> units);
  Task<> save();

  // succession.cpp: saving the state, and going on from a predecessor's.
  [[nodiscard]] std::string saved_state() const;
  Task<> adopt(Scope& scope, std::string saved);
  Task<> restore_delivery(Json saved);
  void resume();
  /// Waits until a successor would know why a run is being stopped, and until an adopted one can be.
  Task<> until_stoppable(std::shared_ptr<Run> run, bool must_be_saved);

  // inspection.cpp: what the members use, and where they are.
  void carry_out(const machine::action::Examine& action);
  Task<> examine();
  [[nodiscard]] std::optional<Duration> silence_of(const machine::MemberId& id) const;
  [[nodiscard]] std::uint64_t peak_memory_of(const machine::MemberId& id) const;
  void tell_peaks();

  // early.cpp: the replicas that are made before their turn.
  Task<> make_early(std::string unit, std::shared_ptr<UnitWork> work);
  void make_one_early(const RoleSpec& role, int index);
  Task<> keep_early(std::shared_ptr<UnitWork> work, machine::MemberId id);
  /// For a gang: sees to it that every replica which waits for another has its pod, until cancelled.
  Task<> keep_gang_whole();
  Task<> mind_gang_member(std::shared_ptr<EarlyReplica> early, machine::MemberId id);
  [[nodiscard]] std::set<std::string> pods_needed() const;
  [[nodiscard]] bool others_have_pods(const std::string& unit) const;

  SessionOptions options_;
  Succession succession_;
  std::string log_id_ = random_token(8);
  /// It ends the names of its programs, since a warm pod's agent remembers those of earlier sessions.
  std::string tag_ = "-" + random_token(6);
  /// The predecessor's saved state, until the session goes on from it. Inputs are deferred meanwhile.
  std::string inherited_;
  std::vector<machine::Input> deferred_;
  std::unique_ptr<Backend> backend_;
  machine::SessionState state_;
  Values values_;
  Journal journal_;
  Depot depot_;
  EarlierResults earlier_results_;
  Courier courier_;
  Semaphore transfers_;
  std::map<std::string, std::shared_ptr<UnitWork>> work_;

  /// Actions that are not carried out yet. One of them can lead to another input, through the embedder's callbacks.
  std::deque<machine::Action> pending_;
  /// The runs that one input starts share it, since they may be thousands.
  Spec starting_;
  bool carrying_out_ = false;
  /// It is notified after each input.
  Notifier changed_;
  /// It owns every coroutine of the session, and is set while `run` is under way.
  Scope* scope_ = nullptr;
  bool has_run_ = false;
  TimePoint began_;
  WallTime started_at_ = std::chrono::system_clock::now();
  std::optional<WallTime> ended_at_;
  std::optional<KeptResults> results_;
  bool has_announced_end_ = false;
  Latch opened_;
  Latch ending_;
  Latch hurried_;
  Latch results_given_up_;
  Latch release_due_;
};

}  // namespace muster
