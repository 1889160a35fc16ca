#include "session/supervisor.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/graph.hpp"
#include "process/local_launcher.hpp"
#include "runtime/text.hpp"
#include "runtime/worker.hpp"
#include "session/mpi.hpp"
#include "session/probe.hpp"
#include "session/report.hpp"
#include "session/transfer.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using State = Member::State;

Outcome failure(const Exit& exit, const std::string& source, const std::vector<std::string>& last_lines, int restarts) {
  const bool programs_own =
      exit.kind == Exit::Kind::exited || exit.kind == Exit::Kind::killed || exit.status != status_muster_failed;
  const std::string after =
      restarts == 0 ? "" : fmt::format(", after {} restart{}", restarts, restarts == 1 ? "" : "s");
  return {programs_own ? Outcome::Cause::failed : Outcome::Cause::error,
          exit.status,
          source,
          fmt::format("{} {}{}", source, exit.reason, after),
          exit.hint,
          last_lines};
}

void note_step(Instance& instance) {
  constexpr std::size_t most_steps = 20;
  const Member& member = instance.member;
  const std::string last = instance.timeline.empty() ? "" : Field(instance.timeline.back())["step"].text();
  std::string step =
      member.detail.empty() ? state_name(member.state) : member.detail.substr(0, member.detail.find(':'));
  if (step.starts_with("starting on ")) step = "starting on its node";
  if (member.state == State::waiting) step.insert(0, "waiting ");
  if (member.state >= State::ready || (member.state == State::running && member.detail.empty())) step = "ready";
  if (step == last || last == "ready" || (instance.timeline.size() >= most_steps && step != "ready")) return;
  if (member.state > State::ready && member.state != State::done) step = "ended";
  if (last != "ended")
    instance.timeline.emplace_back(
        json_object({{"step", step}, {"time", format_time(std::chrono::system_clock::now())}}));
}

/// Waits until one of `hosts` no longer has the replica that it has now, and says what that means for a task in it.
Task<Exit> await_loss(std::vector<Instance*> hosts) {
  Exit exit;
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (Instance* host : hosts) {
      scope.spawn([&exit, &scope, host, replica = host->replica]() -> Task<> {
        co_await host->changed.until(
            [&] { return host->replica != replica || host->member.state == State::restarting; });
        exit = Exit::without_status(Exit::Kind::disrupted, "lost its replica " + host->member.name);
        scope.cancel(exit.reason);
      });
    }
    co_return;
  });
  co_return exit;
}

}  // namespace

Outcome timed_out(const Instance& instance, Duration timeout) {
  const Member& member = instance.member;
  return {Outcome::Cause::error,
          status_muster_failed,
          member.name,
          fmt::format("{} was not ready within the timeout of {}{}{}", member.name, format_duration(timeout),
                      member.detail.empty() ? "" : ": ", member.detail),
          "if it only needs longer, raise --timeout",
          instance.log == nullptr ? std::vector<std::string>() : instance.log->last_lines()};
}

void Supervisor::set(Instance& instance, State state, std::string detail) {
  Member& member = instance.member;
  if (member.state == state && member.detail == detail) return;
  Unit& unit = *instance.unit;
  const auto count = [&](int step) {
    unit.ready_count += instance.is_ready() ? step : 0;
    unit.done_count += member.state == State::done ? step : 0;
    unit.returning_count += instance.returning ? step : 0;
  };
  count(-1);
  member.state = state;
  member.detail = std::move(detail);
  instance.returning = state == State::restarting || (instance.returning && state < State::ready);
  count(1);
  note_step(instance);
  if (unit.ready_count >= (unit.role ? unit.role->min_ready.value_or(unit.width) : unit.width)) unit.ready.set();
  instance.changed.notify();
  reports_.changed(instance);
}

Task<> Supervisor::await_turn(Unit& unit) {
  for (const std::string& name : prerequisites_of(graph_.plan(), unit.name)) {
    const std::shared_ptr<Unit> other = graph_.unit(name);
    if (other->ready.is_set()) continue;
    for (int index = 0; index < unit.width; ++index) set(unit.instances.at(index), State::waiting, "for " + name);
    co_await other->ready.wait();
  }
  co_await graph_.await_addresses(unit);
}

Task<> Supervisor::run(Unit& unit) {
  co_await await_turn(unit);
  if (unit.role) {
    for (const Transfer& file : unit.role->files) {
      Package package = co_await run_blocking([path = file.local] { return pack(path); });
      unit.deliveries.push_back({std::move(package), file.remote});
    }
  }
  // Pods may look a Service up as they start. A headless one has no address before its pods do.
  const auto add_services = [&](Scope& scope, bool headless) -> Task<> {
    for (const ServicePlan& service : unit.services) {
      if ((service.exposure.type == "Headless") == headless) scope.spawn(backend_.add_service(service));
    }
    co_return;
  };
  co_await with_scope([&](Scope& scope) { return add_services(scope, false); });

  const Restart policy = unit.role ? unit.role->restart : unit.task.value_or(TaskSpec{}).restart;
  co_await with_scope([&](Scope& scope) -> Task<> {
    co_await add_services(scope, true);
    while (true) {
      for (Instance& instance : unit.instances) {
        if (!instance.retired && !std::exchange(instance.kept, true)) scope.spawn(keep_until_retired(instance, policy));
      }
      co_await unit.grown.wait();
    }
  });
}

Task<> Supervisor::keep_until_retired(Instance& instance, Restart policy) {
  co_await alongside(instance.changed.until([&] { return instance.retired; }),
                     keep_running(instance, policy, cohorts_.of(instance.member, policy)));
  instance.kept = false;
  set(instance, State::stopped);
  instance.changed.notify();
}

Task<> Supervisor::keep_running(Instance& instance, Restart policy, std::shared_ptr<Cohort> cohort) {
  Unit& unit = *instance.unit;
  while (!ending_.is_set()) {
    const std::shared_ptr<Round> round = cohort->round;
    const Ended ended = [&](const Exit& exit, const std::string& source, const std::vector<std::string>& lines) {
      if (round->over.is_set()) return;
      if (!ending_.is_set() && cohorts_.restarts(*cohort, policy, exit, source)) {
        set(instance, State::restarting, fmt::format("{}; again in {}", exit.reason, format_duration(round->delay)));
        return;
      }
      set(instance, exit.ok() ? State::done : State::failed, exit.reason);
      if (!exit.ok()) reports_.failed(unit, failure(exit, source, lines, cohort->counter.used()));
    };
    const auto live = [&]() -> Task<> {
      if (unit.role) co_await run_beside_hosts(instance, *unit.role, ended);
      if (unit.task) co_await run_task(instance, *unit.task, ended);
      co_await forever();
    };
    const auto await_restart = [&]() -> Task<> {
      co_await round->over.wait();
      if (instance.member.state != State::restarting) set(instance, State::restarting, "with " + round->source);
    };
    co_await round->take_part(race(live(), await_restart()));
    ++instance.member.restarts;
    co_await sleep_for(round->delay);
  }
}

Task<> Supervisor::await_hosts(Instance& instance, std::vector<Instance*> hosts) {
  // While one host is waited for, another may restart.
  const auto is_there = [](const Instance* host) { return host->retired || (host->is_ready() && host->replica); };
  for (auto late = hosts.begin(); (late = std::find_if_not(hosts.begin(), hosts.end(), is_there)) != hosts.end();) {
    set(instance, State::waiting, "for " + (*late)->member.name);
    co_await (*late)->changed.wait();
  }
}

Task<> Supervisor::run_beside_hosts(Instance& instance, const RoleSpec& role, Ended ended) {
  std::vector<Instance*> hosts;
  for (const std::string& name : role.hosts) {
    for (Instance& host : graph_.unit(name)->instances) hosts.push_back(&host);
  }
  co_await await_hosts(instance, hosts);
  std::erase_if(hosts, [](const Instance* host) { return host->retired; });
  if (ending_.is_set()) co_return;

  NamedReplicas named;
  for (const Instance* host : hosts) {
    if (const std::optional<RoleSpec>& home = host->unit->role)
      named[pod_name(graph_.plan().name, *home, host->index)] = host->replica;
  }
  // The addresses that it was given hold only for these replicas.
  const auto follow_hosts = [&]() -> Task<> {
    if (hosts.empty()) co_return;
    const Exit loss = co_await await_loss(hosts);
    if (!ending_.is_set()) ended(Exit::without_status(Exit::Kind::again, loss.reason), instance.member.name, {});
  };
  co_await alongside(run_replica(instance, role, std::move(named), ended), follow_hosts());
}

Task<> Supervisor::limit_start(Instance& instance) {
  if (timeout_ == 0s || co_await with_timeout(timeout_, instance.changed.until([&] { return instance.is_ready(); })))
    co_return;
  const Unit& unit = *instance.unit;
  if (unit.role && unit.role->min_ready && unit.ready_count >= *unit.role->min_ready) co_return;
  // It was added to a role that works without it, and whoever added it hears of this.
  if (unit.role && unit.ready.is_set() && instance.member.restarts == 0) co_return;
  reports_.failed(*instance.unit, timed_out(instance, timeout_));
}

Task<> Supervisor::run_replica(Instance& instance, const RoleSpec& role, NamedReplicas hosts, Ended ended) {
  std::map<std::string, LogSource> logs;
  const auto source_of = [&](const std::string& container) {
    return container.empty() || container == main_container_name(role) ? instance.member.name
                                                                       : instance.member.name + "/" + container;
  };
  const auto log_of = [&](const std::string& container) -> LogSource& {
    return logs.try_emplace(source_of(container), journal_, source_of(container)).first->second;
  };
  instance.log = &log_of("");
  if (role.ready && role.ready->kind == Probe::Kind::log) instance.log->look_for(role.ready->text);
  Labels addresses;
  for (const auto& [name, host] : hosts) {
    if (!host->status.host.empty()) addresses[name] = host->status.host;
  }
  const std::shared_ptr<Replica> replica = instance.replica =
      backend_.make_replica({role, instance.index, graph_.evaluator(*instance.unit, instance.index),
                             [&](const std::string& container) { return log_of(container).new_writer(); }, addresses});

  const auto get_ready = [&]() -> Task<> {
    try {
      co_await bring_up(instance, role);
      if (role.remote_shell) co_await serve_remote_shell(*replica, hosts, [&] { return log_of("").new_writer(true); });
    } catch (const Error& error) {
      // The replica stays, so that it can be looked into. If it has ended, that is the story.
      if (!replica->status.exit)
        reports_.failed(*instance.unit,
                        {Outcome::Cause::error, status_muster_failed, instance.member.name, error.what()});
    }
  };
  const auto attend = [&]() -> Task<> {
    const ReplicaStatus& status = replica->status;
    co_await alongside(alongside(replica->changed.until([&] { return status.exit.has_value(); }), get_ready()),
                       limit_start(instance));
    LogSource& culprit = log_of(status.culprit);
    culprit.flush();
    instance.member.host = status.host;
    ended(status.exit.value_or(Exit{}), source_of(status.culprit), culprit.last_lines());
  };
  const auto leave = [&]() -> Task<> {
    instance.log = nullptr;
    instance.replica.reset();
    instance.changed.notify();
    co_return;
  };
  co_await finally(alongside(replica->live(), attend()), leave(), 1s);
}

Task<> Supervisor::deliver(Instance& instance, Delivery delivery) {
  const std::shared_ptr<Replica> replica = instance.replica;
  const Evaluator evaluate = graph_.evaluator(*instance.unit, instance.index);
  std::string remote = evaluate(delivery.remote);
  if (!remote.starts_with('/')) remote = evaluate(Reference{Reference::Kind::workspace}) + "/" + remote;
  const Semaphore::Permit permit = co_await deliveries_.acquire();
  // A copy is safe to repeat, so a cut connection is no reason to fail.
  for (int tries = 1;; ++tries) {
    try {
      co_return co_await upload(*replica, delivery.package, remote);
    } catch (const Error& error) {
      if (tries == 3 || replica->status.exit || !contains(error.what(), "outcome unknown")) {
        throw Error(instance.member.name + ": " + error.what());
      }
    }
  }
}

Task<> Supervisor::bring_up(Instance& instance, const RoleSpec& role) {
  Replica& replica = *instance.replica;
  const ReplicaStatus& status = replica.status;
  const auto show_until = [&](State state, const bool& reached) {
    return replica.changed.until([&, state] {
      if (std::exchange(instance.member.host, status.host) != status.host) instance.changed.notify();
      instance.member.node = status.node;
      if (!reached || instance.member.state != state) set(instance, state, reached ? "" : status.waiting);
      return reached;
    });
  };
  co_await show_until(State::starting, status.open);
  for (std::size_t next = 0; next < instance.unit->deliveries.size(); ++next) {
    set(instance, State::starting, "receiving files");
    co_await deliver(instance, instance.unit->deliveries[next]);
  }
  if (!role.files.empty()) co_await replica.release();
  if (!status.ready) co_await show_until(role.ready ? State::running : State::starting, status.ready);
  if (role.ready && (backend_.is_local() || role.ready->kind == Probe::Kind::log))
    co_await probe(instance, *role.ready, &replica, {});
  set(instance, State::ready);
}

Task<> Supervisor::probe(Instance& instance, const Probe& probe, Replica* replica, Command surroundings) {
  if (probe.kind == Probe::Kind::log) {
    set(instance, State::running, fmt::format("waiting for \"{}\" in its output", probe.text));
    co_return co_await instance.log->seen.wait();
  }
  ProbeTarget target{.replica = replica, .command = {.env = surroundings.env, .workdir = surroundings.workdir}};
  const Evaluator evaluate = graph_.evaluator(*instance.unit, instance.index);
  for (const Value& word : probe.command) target.command.argv.push_back(evaluate(word));
  if (probe.kind != Probe::Kind::exec) target.port = graph_.port(*instance.unit, instance.index, probe.port);
  set(instance, State::running, "waiting for its probe");
  co_await await_probe(probe, std::move(target), [&](const std::string& why) { set(instance, State::running, why); });
}

Command Supervisor::command_of(const Unit& unit, const TaskSpec& task, int index) {
  const Evaluator evaluate = graph_.evaluator(unit, index);
  Command command{
      .env = {{"MUSTER_SESSION", graph_.plan().name}, {"PYTHONUNBUFFERED", "1"}}, .stop = task.stop, .tag = task.name};
  if (const Unit* home = graph_.home_of(unit)) {
    const ReplicaStatus& place = home->instances.at(index).replica->status;
    command.env = place.env;
    command.workdir = place.workdir;
  } else if (!journal_.folder().path.empty()) {
    command.env["MUSTER_SOCKET"] = journal_.folder().socket();
  }
  for (const Value& word : task.command) command.argv.push_back(evaluate(word));
  for (const auto& [name, value] : task.env) command.env[name] = evaluate(value);
  if (!task.workdir.empty()) command.workdir = evaluate(task.workdir);
  return command;
}

Task<Exit> Supervisor::launch_task(Instance& instance, const TaskSpec& task, std::vector<Instance*> hosts,
                                   Latch& started) {
  std::vector<std::shared_ptr<Replica>> replicas;
  replicas.reserve(hosts.size());
  for (const Instance* host : hosts) replicas.push_back(host->replica);
  LocalLauncher here;
  Launcher& first = hosts.empty() || task.mpi.beside_coordinator ? static_cast<Launcher&>(here)
                                                                 : replicas.front()->container(task.container);
  const auto note_start = [&] { started.set(); };
  const auto explain = [&](Exit exit) {
    // What killed the task may be what ends its replica, and that is the better story.
    for (const std::shared_ptr<Replica>& replica : replicas) {
      if (!exit.ok() && replica->status.exit && exit.kind == Exit::Kind::unknown) exit.kind = Exit::Kind::disrupted;
    }
    return exit;
  };
  if (task.place != TaskSpec::Place::mpi) {
    co_return explain(co_await first.run(command_of(*instance.unit, task, instance.index),
                                         {.output = instance.log->new_writer(), .started = note_start}));
  }
  MpiJob job{.options = task.mpi,
             .head = &first,
             .head_address = task.mpi.beside_coordinator ? backend_.coordinator_host() : hosts.front()->member.host,
             .one_machine = backend_.is_local(),
             .new_output = [&](bool launcher) { return instance.log->new_writer(launcher); },
             .started = note_start};
  for (const Instance* host : hosts) {
    job.hosts.push_back({host->replica.get(), host->member.host,
                         graph_.evaluator(*host->unit, host->index)(Reference{Reference::Kind::workspace}),
                         command_of(*instance.unit, task, host->index)});
  }
  co_return explain(co_await run_mpi(std::move(job)));
}

Task<> Supervisor::run_task(Instance& instance, const TaskSpec& task, Ended ended) {
  std::vector<Instance*> hosts;
  if (Unit* home = graph_.home_of(*instance.unit)) {
    for (Instance& host : home->instances) {
      if (!host.retired && (task.place == TaskSpec::Place::mpi || host.index == instance.index)) hosts.push_back(&host);
    }
  }
  co_await await_hosts(instance, hosts);
  for (const Instance* host : hosts) {
    if (host->member.state != State::done) continue;
    ended(Exit::without_status(Exit::Kind::unavailable,
                               "could not start: its replica " + host->member.name + " has already exited",
                               "leave out the role's command, so that its replicas wait for tasks"),
          instance.member.name, {});
    co_return;
  }
  if (ending_.is_set()) co_return;

  LogSource log(journal_, instance.member.name);
  if (task.ready && task.ready->kind == Probe::Kind::log) log.look_for(task.ready->text);
  const std::shared_ptr<Replica> first = hosts.empty() ? nullptr : hosts.front()->replica;
  const Command surroundings = command_of(*instance.unit, task, instance.index);
  Latch started;
  const auto get_ready = [&]() -> Task<> {
    co_await started.wait();
    set(instance, State::running);
    if (!task.ready) co_return;
    co_await alongside(probe(instance, *task.ready, first.get(), surroundings), limit_start(instance));
    set(instance, State::ready);
  };
  const auto leave = [&]() -> Task<> {
    instance.log = nullptr;
    co_return;
  };
  instance.log = &log;
  instance.member.host = hosts.empty() ? backend_.coordinator_host() : hosts.front()->member.host;
  set(instance, State::starting);
  Task<Exit> work = launch_task(instance, task, hosts, started);
  if (!hosts.empty()) work = race(std::move(work), await_loss(hosts));
  const Exit exit = co_await finally(alongside(std::move(work), get_ready()), leave(), 1s);
  log.flush();
  ended(exit, instance.member.name, log.last_lines());
}

}  // namespace muster
