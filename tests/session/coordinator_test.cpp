// A whole session on a backend that is handed in, and that has neither processes nor pods.

#include "session/coordinator.hpp"

#include <algorithm>

#include "support/support.hpp"

namespace muster {
namespace {

/// What the backend was asked to do, and the one request that it refuses.
struct Ledger {
  Texts calls;
  std::string refused;
  /// The replica of this index gets its address only once `lets_go` is set.
  int slow_index = -1;
  Latch lets_go;
  /// What a predecessor has saved, and what a successor would find now.
  std::string inherited;
  std::function<std::string()> saved_state;

  Task<> note(std::string call) {
    calls.push_back(call);
    if (call == refused) throw Error("cannot " + call);
    co_return;
  }
};

/// Its program ends at once with status 0 if its role is called `job`, and otherwise runs for ever.
class PretendReplica final : public Replica {
 public:
  PretendReplica(Ledger& ledger, std::string role, int index)
      : ledger_(ledger), role_(std::move(role)), index_(index) {}
  ~PretendReplica() override { ledger_.calls.push_back("remove " + role_); }

  Task<> live() override {
    co_await ledger_.note("start " + role_);
    if (index_ == ledger_.slow_index) co_await ledger_.lets_go.wait();
    status.host = "10.0.0.1";
    status.open = status.ready = status.is_followed = true;
    if (role_ == "job") status.exit = Exit::exited(0);
    changed.notify();
    co_await forever();
  }
  void admit(ReplicaRequest) override {}
  Task<> halt() override { co_return; }
  Task<agent::Inspection> inspect(agent::Inspect) override { throw Error("it has no processes"); }
  void release() override {}
  std::shared_ptr<AgentClient> agent() override { throw Error("it has no agent"); }
  std::shared_ptr<AgentClient> keeper() override { return agent(); }
  Launcher& container(const std::string&) override { return *this; }
  Task<Exit> run(Command, ProcessIo) override {
    co_await ledger_.note("run a task at " + status.host);
    co_return Exit::exited(0);
  }
  Task<bool> listens_on(int) override { co_return true; }
  Task<std::unique_ptr<ByteStream>> connect(int) override { throw Error("it has no ports"); }

 private:
  Ledger& ledger_;
  std::string role_;
  int index_;
};

class PretendBackend final : public Backend {
 public:
  explicit PretendBackend(Ledger& ledger) : ledger_(ledger) {}

  [[nodiscard]] Traits traits() const override { return {.runs_probes = true}; }
  [[nodiscard]] Place place() const override { return {"pretend"}; }
  void check(const Plan&) const override {}
  void check_descriptors(const Plan&) const override {}
  Task<> claim() override { return ledger_.note("claim"); }
  [[nodiscard]] std::string inherited_state() const override { return ledger_.inherited; }
  Task<> maintain() override { return forever(); }
  Task<> release() override { return ledger_.note("release"); }
  Task<> add_service(ServicePlan) override { return ledger_.note("add a service"); }
  Task<> remove_service(std::string) override { return ledger_.note("remove a service"); }
  Task<Endpoints> exposed(ServicePlan) override { co_return Endpoints{}; }
  [[nodiscard]] bool can_hold(const RoleSpec&) const override { return false; }
  std::shared_ptr<Replica> make_replica(ReplicaRequest request) override {
    return std::make_shared<PretendReplica>(ledger_, request.role.name, request.index);
  }
  void summary_changed() override {}
  [[nodiscard]] std::string stable_host(const RoleSpec& role, int) const override { return role.name; }
  [[nodiscard]] std::string coordinator_host() const override { return "coordinator"; }
  int port(const std::string&, int declared) override { return declared; }
  [[nodiscard]] std::string variable(const std::string& name) const override { return name; }
  [[nodiscard]] std::string workspace(const RoleSpec&, int) const override { return "/workspace"; }
  [[nodiscard]] std::string volume_path(const RoleSpec&, int, const Volume& volume) const override {
    return volume.path;
  }
  [[nodiscard]] std::vector<Described> describe(const Plan&,
                                                const std::function<Evaluator(const RoleSpec&, int)>&) const override {
    return {};
  }
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> objects(const Plan&) const override { return {}; }

 private:
  Ledger& ledger_;
};

constexpr const char* job_after_store = R"(
name: demo
until: job
roles:
  store: {command: [x], ports: {http: 80}, expose: ClusterIP}
  job: {command: [x], after: [store]}
)";

/// `meanwhile` runs beside the session, and is cancelled when that ends.
Outcome run_with(
    Ledger& ledger, const char* file = job_after_store,
    const std::function<Task<>(Coordinator&)>& meanwhile = [](Coordinator&) { return forever(); }) {
  const TemporaryFolder state;
  Outcome outcome;
  run_real([&]() -> Task<> {
    Coordinator session(parse_plan(file, "demo.yaml"), {.state_folder = state.path},
                        [&](const Plan&, const SessionOptions&, const BackendListener& listener) {
                          ledger.saved_state = listener.saved_state;
                          return std::make_unique<PretendBackend>(ledger);
                        });
    const auto run = [&]() -> Task<> { outcome = co_await session.run(); };
    co_await alongside(run(), meanwhile(session));
  });
  return outcome;
}

Task<> until_ready(const Coordinator& session, std::string name) {
  const auto is_it = [&](const Member& member) { return member.name == name && member.state == Member::State::ready; };
  while (std::ranges::none_of(session.members(), is_it)) co_await yield();
}

}  // namespace

TEST_CASE("a session runs on a backend that is handed in") {
  Ledger ledger;
  CHECK(run_with(ledger).status == 0);
  CHECK(ledger.calls ==
        Texts{"claim", "add a service", "start store", "start job", "remove job", "remove store", "release"});
}

TEST_CASE("whatever the backend refuses is the outcome, and the backend is still released") {
  for (const std::string step : {"claim", "add a service", "start store", "start job", "release"}) {
    CAPTURE(step);
    Ledger ledger{.refused = step};
    const Outcome outcome = run_with(ledger);
    CHECK(outcome.status == 125);
    CHECK(outcome.reason.find("cannot " + step) != std::string::npos);
    CHECK(ledger.calls.back() == "release");
  }
}

TEST_CASE("a task that becomes due during an adoption waits for its host's address") {
  const char* const file =
      "{name: demo, until: t, roles: {w: {replicas: 2, command: [x]}}, tasks: {t: {each: w, command: [x]}}}";
  Ledger first{.slow_index = 1};
  Ledger second{.slow_index = 0};
  run_with(first, file, [&](Coordinator& session) -> Task<> {
    co_await until_ready(session, "w-0");
    second.inherited = first.saved_state();
    session.stop("the test has what it needs", 0);
  });
  // The successor takes w-0 for ready, so w-1 makes the task due while w-0 has not been reached.
  const Outcome outcome = run_with(second, file, [&](Coordinator& session) -> Task<> {
    co_await until_ready(session, "w-1");
    for (int turn = 0; turn < 100; ++turn) co_await yield();  // The task gets every chance to start too soon.
    second.lets_go.set();
  });
  CHECK(outcome.status == 0);
  CHECK(std::ranges::count(second.calls, "run a task at 10.0.0.1") == 2);
}

}  // namespace muster
