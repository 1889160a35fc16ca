#include "kube/api_error.hpp"
#include "plan/graph.hpp"
#include "session/members/probe.hpp"
#include "session/members/remote_shell.hpp"
#include "session/members/run.hpp"

namespace muster {
namespace {
using State = Member::State;

class ReplicaRun {
 public:
  ReplicaRun(RunContext context, Run& run, RoleSpec role, Deliveries& deliveries)
      : context_(std::move(context)),
        run_(run),
        role_(std::move(role)),
        deliveries_(deliveries),
        evaluate_(context_.values.evaluator(run.id)) {
    run_.log = &log_of("");
  }
  ReplicaRun(const ReplicaRun&) = delete;
  ReplicaRun& operator=(const ReplicaRun&) = delete;
  ~ReplicaRun() { run_.log = nullptr; }

  Task<> run(std::vector<Host> hosts) {
    if (role_.ready && role_.ready->kind == Probe::Kind::log) run_.log->look_for(role_.ready->text);
    Labels addresses;
    for (Host& host : hosts) {
      if (!host.replica->status.host.empty()) addresses[host.pod_name] = host.replica->status.host;
      hosts_[host.pod_name] = std::move(host.replica);
    }
    const auto output = [this](const std::string& container) { return log_of(container).new_writer(); };
    const ReplicaRequest request{role_, run_.id.index, evaluate_, output, addresses};
    if (run_.early) co_await use_early(*run_.early, request);
    while (true) {
      run_.replica = context_.backend.make_replica(request);
      delivered_ = 0;
      co_await race(run_.replica->live(), attend());
    }
  }

 private:
  /// It returns if another replica is needed. What has failed before its turn may have lacked something that those
  /// before it have made since, such as a Secret.
  Task<> use_early(EarlyReplica& early, const ReplicaRequest& request) {
    const auto remove = [&]() -> Task<> {
      early.drop.set();
      co_await early.gone.wait();
    };
    if (std::exchange(early.is_taken, true) || early.drop.is_set() || early.replica->status.exit)
      co_return co_await remove();
    run_.replica = early.replica;
    run_.replica->admit(request);
    co_await finally(attend(), remove(), Duration::max());
  }

  [[nodiscard]] const ReplicaStatus& status() const { return run_.replica->status; }

  [[nodiscard]] std::string source_of(const std::string& container) const {
    return container.empty() || container == main_container_name(role_) ? run_.name : run_.name + "/" + container;
  }

  LogSource& log_of(const std::string& container) {
    return logs_.try_emplace(source_of(container), context_.journal, source_of(container)).first->second;
  }

  void report(State state, Cause detail = {}) {
    context_.report(
        machine::input::Progress{run_.id, state, std::move(detail), status().host, status().node, status().open});
  }

  /// It returns only if the replica is to be replaced without its program having run.
  Task<> attend() {
    co_await alongside(run_.replica->changed.until([this] { return status().exit.has_value(); }), get_ready());
    if (status().exit->cause.code == Code::agent_unfit) co_return;
    LogSource& culprit = log_of(status().culprit);
    culprit.flush();
    context_.report(machine::input::Exited{
        run_.id, Failure::of(source_of(status().culprit), status().exit.value_or(Exit{}), culprit.last_lines()),
        status().host});
    co_await forever();
  }

  Task<> get_ready() {
    Code if_it_fails = Code::delivery_failed;
    Cause fault;
    bool agent_is_lost = false;
    try {
      co_await bring_up();
      if_it_fails = Code::remote_shell_failed;
      if (role_.remote_shell)
        co_await serve_remote_shell(*run_.replica, hosts_, [this] { return log_of("").new_writer(true); });
    } catch (const Error& error) {
      fault = {.code = if_it_fails, .message = error.what()};
      agent_is_lost = kube::cause_of(error).code == Code::outcome_unknown;
    }
    // If the replica has ended, that is the cause, and it is reported next.
    if (agent_is_lost) co_await sleep_for(std::chrono::seconds(2));
    if (fault && !status().exit) context_.report(machine::input::RunFault{run_.id, std::move(fault)});
  }

  /// Passes on why the replica waits, until `reached` is true.
  Task<> show_until(State state, const bool& reached) {
    return run_.replica->changed.until([this, state, &reached, shown = false]() mutable {
      if (!reached || !shown) report(state, reached ? Cause{} : status().waiting);
      shown = true;
      return reached;
    });
  }

  Task<> receive_files(State state) {
    while (const std::optional<Delivery> next = deliveries_.first_after(delivered_)) {
      report(state, {Code::receiving_files});
      co_await deliveries_.send(*next, run_.replica, evaluate_);
      delivered_ = next->number;
    }
  }

  Task<> bring_up() {
    co_await show_until(State::starting, status().open);
    co_await receive_files(State::starting);
    if (!role_.files.empty()) run_.replica->release();
    const State meanwhile = role_.ready ? State::running : State::starting;
    if (!status().ready) co_await show_until(meanwhile, status().ready);
    if (role_.ready && (!context_.backend.traits().runs_probes || role_.ready->kind == Probe::Kind::log)) {
      co_await await_probe(*role_.ready, target_of(*role_.ready, context_.values, run_.id, run_.replica.get()),
                           *run_.log, [this](Cause why) { report(State::running, std::move(why)); });
    }
    // A delivery that gave up on this replica is still meant for it.
    co_await receive_files(meanwhile);
    report(State::ready);
  }

  RunContext context_;
  Run& run_;
  RoleSpec role_;
  Deliveries& deliveries_;
  Evaluator evaluate_;
  NamedReplicas hosts_;
  /// By source.
  std::map<std::string, LogSource> logs_;
  /// The number of the last delivery that it has got.
  std::int64_t delivered_ = 0;
};

}  // namespace

Task<> run_replica(RunContext context, Run& run, RoleSpec role, std::vector<Host> hosts, Deliveries& deliveries) {
  ReplicaRun replica(std::move(context), run, std::move(role), deliveries);
  co_await replica.run(std::move(hosts));
}

}  // namespace muster
