#include <algorithm>

#include "process/conversation.hpp"
#include "session/members/mpi.hpp"
#include "session/members/probe.hpp"
#include "session/members/run.hpp"

namespace muster {
namespace {
using State = Member::State;

class TaskRun {
 public:
  TaskRun(RunContext context, Run& run, TaskSpec task, Turn turn)
      : context_(std::move(context)),
        run_(run),
        task_(std::move(task)),
        hosts_(std::move(turn.hosts)),
        turn_(std::move(turn)),
        log_(context_.journal, run.name) {
    run_.log = &log_;
    run_.here.python_hook = context_.journal.python_hook();
  }
  TaskRun(const TaskRun&) = delete;
  TaskRun& operator=(const TaskRun&) = delete;
  ~TaskRun() { run_.log = nullptr; }

  Task<> run() {
    if (task_.ready && task_.ready->kind == Probe::Kind::log) log_.look_for(task_.ready->text);
    if (!turn_.adoption) report(State::starting);
    Exit exit = Exit::without_status(Exit::Kind::disrupted, {Code::coordinator_lost});
    if (!turn_.adoption || !ends_with_coordinator(task_))
      exit = co_await alongside(task_.place == TaskSpec::Place::mpi ? launch_mpi() : launch(), get_ready());
    if (turn_.adoption) log_.mark_if_unread(turn_.program);
    // A task that was cut off because its replica has ended has not failed by itself.
    const auto has_ended = [](const Host& host) { return host.replica->status.exit.has_value(); };
    if (exit.kind == Exit::Kind::unknown && std::any_of(hosts_.begin(), hosts_.end(), has_ended))
      exit.kind = Exit::Kind::disrupted;
    log_.flush();
    // What the predecessor has stopped has not failed.
    if (is_over() && exit.kind == Exit::Kind::again) co_return;
    context_.report(machine::input::Exited{run_.id, Failure::of(run_.name, std::move(exit), log_.last_lines())});
  }

 private:
  [[nodiscard]] bool is_over() const { return turn_.adoption && turn_.adoption->is_over; }
  [[nodiscard]] const Host* first_host() const { return hosts_.empty() ? nullptr : &hosts_.front(); }

  void report(State state, Cause detail = {}) {
    context_.report(machine::input::Progress{
        run_.id, state, std::move(detail),
        hosts_.empty() ? context_.backend.coordinator_host() : hosts_.front().replica->status.host});
  }

  /// The task's command as it runs in `host`, or beside the coordinator if that is null.
  [[nodiscard]] Command command_in(const Host* host) const {
    const Evaluator evaluate = context_.values.evaluator({task_.name, host == nullptr ? 0 : host->id.index});
    Command command{.env = {{"MUSTER_SESSION", context_.session}, {"PYTHONUNBUFFERED", "1"}},
                    .stop = task_.stop,
                    .name = turn_.program,
                    .is_only_adopted = is_over()};
    if (host != nullptr) {
      command.env = host->replica->status.env;
      command.workdir = host->replica->status.workdir;
    } else if (!context_.journal.folder().path.empty()) {
      command.env["MUSTER_SOCKET"] = context_.journal.folder().socket();
    }
    command.env["MUSTER_RESTARTS"] = std::to_string(turn_.restarts);
    for (const Value& word : task_.command) command.argv.push_back(evaluate(word));
    for (const auto& [name, value] : task_.env) command.env[name] = evaluate(value);
    if (!task_.workdir.empty()) command.workdir = evaluate(task_.workdir);
    return command;
  }

  Launcher& launcher() {
    if (hosts_.empty() || task_.mpi.beside_coordinator) return run_.here;
    return hosts_.front().replica->container(task_.container);
  }

  Task<Exit> launch() {
    ProcessIo io = log_.new_writer();
    io.started = [this] { started_.set(); };
    return launcher().run(command_in(first_host()), std::move(io));
  }

  Task<Exit> launch_mpi() {
    MpiJob job{.options = task_.mpi,
               .one_machine = context_.backend.traits().shares_one_machine,
               .new_output = [this](bool is_launcher) { return log_.new_writer(is_launcher); },
               .started = [this] { started_.set(); },
               .is_adopted = turn_.adoption.has_value()};
    for (const Host& host : hosts_) {
      job.hosts.push_back({host.replica.get(), host.replica->agent(), host.replica->status.host,
                           context_.values.evaluator(host.id)(Reference{Reference::Kind::workspace}), command_in(&host),
                           host.pod_name});
    }
    job.head = job.hosts.front();
    job.head.launcher = &launcher();
    if (!task_.mpi.beside_coordinator || job.one_machine) co_return co_await run_mpi(std::move(job));
    Exit exit;
    co_await visit(local_agent({}, ""), [&](std::shared_ptr<AgentClient> agent) -> Task<> {
      const std::string& folder = context_.journal.folder().path;
      job.head = {&run_.here, std::move(agent), context_.backend.coordinator_host(), folder.empty() ? "/tmp" : folder};
      exit = co_await run_mpi(std::move(job));
    });
    co_return exit;
  }

  Task<> get_ready() {
    co_await started_.wait();
    run_.taken_up.set();
    if (turn_.adoption && turn_.adoption->was_ready) co_return report(State::ready);
    report(State::running);
    if (!task_.ready) co_return;
    ProbeTarget target =
        target_of(*task_.ready, context_.values, run_.id, hosts_.empty() ? nullptr : hosts_.front().replica.get());
    const Command own = command_in(first_host());
    target.command.env = own.env;
    target.command.workdir = own.workdir;
    co_await await_probe(*task_.ready, std::move(target), log_,
                         [this](Cause why) { report(State::running, std::move(why)); });
    report(State::ready);
  }

  RunContext context_;
  Run& run_;
  TaskSpec task_;
  std::vector<Host> hosts_;
  Turn turn_;
  LogSource log_;
  Latch started_;
};

}  // namespace

bool ends_with_coordinator(const TaskSpec& task) {
  return task.place == TaskSpec::Place::coordinator || task.mpi.beside_coordinator;
}

Task<> run_task(const RunContext& context, Run& run, const TaskSpec& task, Turn turn) {
  TaskRun task_run(context, run, task, std::move(turn));
  co_await task_run.run();
}

}  // namespace muster
