#include <fmt/core.h>

#include "kube/api_error.hpp"
#include "plan/graph.hpp"
#include "plan/quantity.hpp"
#include "runtime/trace.hpp"
#include "session/members/probe.hpp"
#include "session/members/remote_shell.hpp"
#include "session/members/run.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using State = Member::State;

/// It lies beside the folder of the agent's Python module.
constexpr const char* debug_socket_in_pod = "/muster-run/debug.sock";
constexpr Duration progress_interval = 2s;
constexpr const char* setup_source = "setup";

class ReplicaRun {
 public:
  ReplicaRun(const RunContext& context, Run& run, const RoleSpec& role, Deliveries& deliveries)
      : context_(context),
        run_(run),
        role_(role),
        deliveries_(deliveries),
        evaluate_(context_.values.evaluator(run.id)) {}
  ReplicaRun(const ReplicaRun&) = delete;
  ReplicaRun& operator=(const ReplicaRun&) = delete;
  ~ReplicaRun() { run_.log = nullptr; }

  Task<> run(Turn turn) {
    begin(std::move(turn));
    if (run_.early) co_await use_early(*run_.early);
    while (true) {
      make_replica();
      delivered_ = 0;
      is_set_up_ = false;
      co_await race(context_.backend.host(run_.replica), attend());
    }
  }

 private:
  void begin(Turn turn) {
    turn_ = std::move(turn);
    logs_.erase(run_.name);
    run_.log = &log_of("");
    if (role_.ready && role_.ready->kind == Probe::Kind::log) run_.log->look_for(role_.ready->text);
    hosts_.clear();
    addresses_.clear();
    for (Host& host : std::exchange(turn_.hosts, {})) {
      if (!host.replica->status.host.empty()) addresses_[host.pod_name] = host.replica->status.host;
      hosts_[host.pod_name] = std::move(host.replica);
    }
  }

  ReplicaRequest request() {
    return {.role = role_,
            .index = run_.id.index,
            .evaluate = evaluate_,
            .io = [this](const std::string& container) { return io_for(container); },
            .hosts = addresses_,
            .restarts = turn_.restarts,
            .program = turn_.program,
            .must_exist = adoption().was_open,
            .is_only_adopted = adoption().is_over,
            .python_hook = context_.journal.python_hook()};
  }

  // A request is large, and a coroutine that made one would keep room for it for as long as the replica lives.
  [[gnu::noinline]] void make_replica() { run_.replica = context_.backend.make_replica(request()); }
  [[gnu::noinline]] void admit() { run_.replica->admit(request()); }

  [[nodiscard]] machine::action::Adoption adoption() const {
    return turn_.adoption.value_or(machine::action::Adoption{});
  }

  ProcessIo io_for(const std::string& container) {
    ProcessIo io = log_of(container).new_writer();
    io.measured = [this](std::uint64_t bytes) { run_.peak_memory = std::max(run_.peak_memory, bytes); };
    io.warned = [this](const agent::Message& warning) {
      if (warning.kind == agent::Kind::slowed) {
        context_.notice(fmt::format("{} had to wait, since {} of its output had not been read yet; no line is lost",
                                    run_.name, format_bytes(agent::Reader(warning.body).next<std::uint64_t>())));
      }
      if (warning.kind != agent::Kind::memory_low) return;
      const auto usage = agent::decode<agent::Usage>(warning.body);
      run_.peak_memory = std::max(run_.peak_memory, usage.memory);
      context_.notice(run_.name + " " +
                      sentence({Code::memory_low, format_bytes(usage.memory_limit), "", format_bytes(usage.memory)}));
    };
    return io;
  }

  /// It returns if another replica is needed. What has failed before its turn may have lacked something that those
  /// before it have made since, such as a Secret.
  Task<> use_early(EarlyReplica& early) {
    const auto remove = [&]() -> Task<> {
      early.drop.set();
      co_await early.gone.wait();
    };
    if (std::exchange(early.is_taken, true) || early.drop.is_set() || early.replica->status.exit)
      co_return co_await remove();
    run_.replica = early.replica;
    admit();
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
    if (adoption().was_ready && state != State::ready) return;
    context_.report(
        machine::input::Progress{run_.id, state, std::move(detail), status().host, status().node, status().open});
  }

  /// It returns only if the replica is to be replaced without its program having run.
  Task<> attend() {
    while (!co_await run_until(attend_program(), run_.changed.until([this] { return run_.halt == Run::Halt::due; }))) {
      co_await run_.replica->halt();
      run_.log->flush();
      run_.halt = Run::Halt::no;
      run_.changed.notify();
      if (status().can_restart) context_.report(machine::input::Halted{run_.id});
      co_await race(run_.changed.until([this] { return run_.next_turn.has_value(); }),
                    run_.replica->changed.until([this] { return !status().can_restart; }));
      std::optional<Turn> next = std::exchange(run_.next_turn, std::nullopt);
      if (!status().can_restart || !next) {
        context_.report(machine::input::Spent{run_.id});
        co_await forever();
      }
      is_restarted_ = true;
      begin(std::move(next).value_or(Turn{}));
      admit();
    }
  }

  Task<> attend_program() {
    co_await alongside(alongside(await_exit(), serve_breakpoints()), get_ready());
    if (status().exit->cause.code == Code::agent_unfit) co_return;
    if (adoption().was_open && !is_idle(role_)) run_.log->mark_if_unread(turn_.program);
    LogSource& culprit = log_of(status().culprit);
    culprit.flush();
    const Exit exit = status().exit.value_or(Exit{});
    // What the predecessor had not yet started, or has stopped, has not failed.
    if (!adoption().is_over || (adoption().was_open && exit.kind != Exit::Kind::again)) {
      context_.report(machine::input::Exited{
          run_.id, Failure::of(source_of(status().culprit), exit, culprit.last_lines()), status().host});
    }
    run_.taken_up.set();
    co_await forever();
  }

  Task<> await_exit() {
    return run_.replica->changed.until([this, has_told = false]() mutable {
      if (status().doomed && !std::exchange(has_told, true)) context_.report(machine::input::Doomed{run_.id});
      if (status().is_followed && !status().exit) run_.taken_up.set();
      return status().exit.has_value();
    });
  }

  Task<> serve_breakpoints() {
    if (!context_.on_breakpoint || role_.main.args) co_return;
    co_await run_.replica->changed.until([this] { return status().open; });
    // The callers' streams must not outlive the agent.
    const std::shared_ptr<AgentClient> agent = run_.replica->agent();
    try {
      co_await with_scope([&](Scope& scope) {
        return agent->listen(debug_socket_in_pod, [&](const std::string&, std::unique_ptr<ByteStream> caller) {
          scope.spawn(context_.on_breakpoint(std::move(caller)));
        });
      });
    } catch (const Error& error) {
      trace(run_.name + " has no debugger: " + error.what());
    }
  }

  Task<> get_ready() {
    Code if_it_fails = Code::delivery_failed;
    Cause fault;
    bool agent_is_lost = false;
    try {
      co_await bring_up();
      if_it_fails = Code::remote_shell_failed;
      if (role_.remote_shell) {
        NamedReplicas hosts = hosts_;
        hosts["localhost"] = hosts[pod_name(evaluate_(Reference{Reference::Kind::session}), role_, run_.id.index)] =
            run_.replica;
        co_await serve_remote_shell(*run_.replica, turn_.program, std::move(hosts),
                                    [this] { return log_of("").new_writer(true); });
      }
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
      Tally tally;
      const auto show_progress = [&]() -> Task<> {
        while (true) {
          co_await sleep_for(progress_interval);
          if (tally.sent > 0) report(state, {.code = Code::receiving_files, .message = tally.text()});
        }
      };
      co_await alongside(deliveries_.send(*next, run_.replica, evaluate_, &tally), show_progress());
      delivered_ = next->number;
    }
  }

  /// If the setup fails, this reports that and never returns.
  Task<> set_up() {
    Container step = role_.main;
    step.command = role_.setup;
    LogSource& log = log_of(setup_source);
    const auto tell_if_slow = [this]() -> Task<> {
      co_await sleep_for(1s);
      report(State::starting, {Code::setting_up});
    };
    const Exit exit = co_await alongside(
        run_.replica->run(command_of({role_, run_.id.index, evaluate_}, step), {log.new_writer().output}),
        tell_if_slow());
    log.flush();
    if (exit.ok()) co_return;
    if (exit.kind == Exit::Kind::unknown) throw CausedError(exit.cause);
    const Exit failed =
        Exit::without_status(Exit::Kind::unavailable, {.code = Code::setup_failed, .because = {exit.cause}});
    context_.report(machine::input::Exited{run_.id, Failure::of(run_.name, failed, log.last_lines()), status().host});
    co_await forever();
  }

  Task<> bring_up() {
    co_await show_until(State::starting, status().open);
    // A program that has begun may have changed its files, and keeps them as they are.
    const bool has_begun = status().has_had_program || adoption().was_ready || adoption().is_over;
    if (!is_restarted_ && has_begun) delivered_ = deliveries_.last();
    co_await receive_files(State::starting);
    if (!role_.setup.empty() && !has_begun && !is_set_up_) co_await set_up();
    is_set_up_ = true;
    if (awaits_release(role_)) run_.replica->release();
    const State meanwhile = role_.ready ? State::running : State::starting;
    if (!status().ready) co_await show_until(meanwhile, status().ready);
    // The kubelet's probe runs only until it has passed once.
    const bool is_probed = context_.backend.traits().runs_probes && !is_restarted_;
    if (role_.ready && !adoption().was_ready && (!is_probed || role_.ready->kind == Probe::Kind::log)) {
      co_await await_probe(*role_.ready, target_of(*role_.ready, context_.values, run_.id, run_.replica.get()),
                           *run_.log, [this](Cause why) { report(State::running, std::move(why)); });
    }
    // A delivery that gave up on this replica is still meant for it.
    co_await receive_files(meanwhile);
    report(State::ready);
  }

  const RunContext& context_;
  Run& run_;
  const RoleSpec& role_;
  Deliveries& deliveries_;
  Evaluator evaluate_;
  Turn turn_;
  /// Its program has been started again in the same replica.
  bool is_restarted_ = false;
  bool is_set_up_ = false;
  NamedReplicas hosts_;
  /// Those of its hosts, as they were when its turn began.
  Labels addresses_;
  /// By source.
  std::map<std::string, LogSource> logs_;
  /// The number of the last delivery that it has got.
  std::int64_t delivered_ = 0;
};

}  // namespace

Task<> run_replica(const RunContext& context, Run& run, const RoleSpec& role, Turn turn, Deliveries& deliveries) {
  ReplicaRun replica(context, run, role, deliveries);
  co_await replica.run(std::move(turn));
}

}  // namespace muster
