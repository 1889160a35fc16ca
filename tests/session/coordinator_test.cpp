// A whole session on a backend that is handed in, and that has neither processes nor pods.

#include "session/coordinator.hpp"

#include "support/support.hpp"

namespace muster {
namespace {

/// What the backend was asked to do, and the one request that it refuses.
struct Ledger {
  Texts calls;
  std::string refused;

  Task<> note(std::string call) {
    calls.push_back(call);
    if (call == refused) throw Error("cannot " + call);
    co_return;
  }
};

/// Its program ends at once with status 0 if its role is called `job`, and otherwise runs for ever.
class PretendReplica final : public Replica {
 public:
  PretendReplica(Ledger& ledger, std::string role) : ledger_(ledger), role_(std::move(role)) {}
  ~PretendReplica() override { ledger_.calls.push_back("remove " + role_); }

  Task<> live() override {
    co_await ledger_.note("start " + role_);
    status.host = "10.0.0.1";
    status.open = status.ready = true;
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
  Task<Exit> run(Command, ProcessIo) override { throw Error("it runs no commands"); }
  Task<bool> listens_on(int) override { co_return true; }
  Task<std::unique_ptr<ByteStream>> connect(int) override { throw Error("it has no ports"); }

 private:
  Ledger& ledger_;
  std::string role_;
};

class PretendBackend final : public Backend {
 public:
  explicit PretendBackend(Ledger& ledger) : ledger_(ledger) {}

  [[nodiscard]] Traits traits() const override { return {.runs_probes = true}; }
  [[nodiscard]] Place place() const override { return {"pretend"}; }
  void check(const Plan&) const override {}
  void check_descriptors(const Plan&) const override {}
  Task<> claim() override { return ledger_.note("claim"); }
  Task<> maintain() override { return forever(); }
  Task<> release() override { return ledger_.note("release"); }
  Task<> add_service(ServicePlan) override { return ledger_.note("add a service"); }
  Task<> remove_service(std::string) override { return ledger_.note("remove a service"); }
  Task<Endpoints> exposed(ServicePlan) override { co_return Endpoints{}; }
  [[nodiscard]] bool can_hold(const RoleSpec&) const override { return false; }
  std::shared_ptr<Replica> make_replica(ReplicaRequest request) override {
    return std::make_shared<PretendReplica>(ledger_, request.role.name);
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

Outcome run_with(Ledger& ledger) {
  const std::string file = R"(
name: demo
until: job
roles:
  store: {command: [x], ports: {http: 80}, expose: ClusterIP}
  job: {command: [x], after: [store]}
)";
  const TemporaryFolder state;
  Outcome outcome;
  run_real([&]() -> Task<> {
    Coordinator session(parse_plan(file, "demo.yaml"), {.state_folder = state.path},
                        [&](const Plan&, const SessionOptions&, const BackendListener&) {
                          return std::make_unique<PretendBackend>(ledger);
                        });
    outcome = co_await session.run();
  });
  return outcome;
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

}  // namespace muster
