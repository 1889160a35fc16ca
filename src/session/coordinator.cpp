#include "session/coordinator.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "backend/kubernetes/kubernetes_backend.hpp"
#include "backend/local/local_backend.hpp"
#include "kube/api_error.hpp"
#include "plan/graph.hpp"
#include "runtime/worker.hpp"
#include "session/dry_run.hpp"
#include "session/report.hpp"
#include "session/transfer.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using State = Member::State;

SessionOptions with_defaults(SessionOptions options) {
  options.state_folder =
      options.state_folder.empty() ? default_state_folder() : std::filesystem::absolute(options.state_folder).string();
  return options;
}

Outcome outcome_of(const std::exception& error, int status) {
  return {.cause = Outcome::Cause::error, .status = status, .reason = error.what(), .hint = kube::hint_for(error)};
}

/// What keeps a unit from being ready: one of its own instances, or one that it waits for.
const Instance& first_obstacle(const LiveGraph& graph, const Unit& unit) {
  for (const std::string& name : prerequisites_of(graph.plan(), unit.name)) {
    if (!graph.unit(name)->ready.is_set()) return first_obstacle(graph, *graph.unit(name));
  }
  return *std::find_if_not(unit.instances.begin(), unit.instances.end(), std::mem_fn(&Instance::is_ready));
}

/// Runs `work` for each instance at once. Each gets its turn, and then the first error is thrown.
Task<> for_each_instance(Unit& unit, std::function<Task<>(Instance&)> work) {
  std::string problem;
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (Instance& instance : unit.instances) {
      scope.spawn([&]() -> Task<> {
        try {
          co_await work(instance);
        } catch (const Error& error) {
          if (problem.empty()) problem = error.what();
        }
      });
    }
    co_return;
  });
  if (!problem.empty()) throw Error(problem);
}

}  // namespace

Coordinator::Coordinator(Plan plan, SessionOptions options)
    : options_(with_defaults(std::move(options))),
      backend_(options_.local
                   ? make_local_backend(plan.name, options_)
                   : make_kubernetes_backend(plan, options_, [this](const std::string& text) { notice(text); })),
      graph_(std::move(plan), *backend_),
      journal_(options_, [this](const std::string& text) { notice(text); }),
      supervisor_(graph_, *backend_, journal_, options_.timeout, ending_,
                  {[this](const Instance& instance) { member_changed(instance); },
                   [this](Unit& unit, Outcome outcome) { unit_failed(unit, std::move(outcome)); }}) {}

Task<Outcome> Coordinator::run() {
  if (std::exchange(has_run_, true)) throw std::logic_error("a session runs only once");
  const auto stop_on_cancellation = [this]() -> Task<> {
    stop("the session's owner was cancelled", 0);
    co_await forever();
  };
  co_await stoppable(with_scope([this](Scope& scope) { return conduct(scope); }), stop_on_cancellation());
  co_return outcome_;
}

Task<> Coordinator::conduct(Scope& scope) {
  scope.spawn([&]() -> Task<> {
    co_await hurried_.wait();
    scope.hurry();
  });
  if (options_.timeout > 0s) start_deadline_ = now() + options_.timeout;
  if (co_await claim()) {
    scope.spawn(backend_->maintain([this](const Error& error) {
      lost_.set();
      end(error);
    }));
    co_await journal_.open(options_.state_folder, graph_.plan().name);
    scope.spawn(journal_.run());
    co_await journal_.save(status());
    opened_.set();
    co_await with_scope([this](Scope& units) { return run_units(units); });
  }
  co_await release();
  constexpr std::array phases{"Succeeded", "Failed", "Stopped", "Failed"};
  phase_ = phases.at(static_cast<std::size_t>(outcome_.cause));
  ended_at_ = std::chrono::system_clock::now();
  co_await journal_.flush();
  co_await journal_.save(status());
  emit({.type = Event::Type::end, .outcome = outcome_});
  scope.cancel("the session has ended");
}

Task<bool> Coordinator::claim() {
  try {
    if (co_await run_until(backend_->claim(), race(ending_.wait(), sleep_until(start_deadline_)))) co_return true;
    throw Error("the session could not be set up within the timeout of " + format_duration(options_.timeout));
  } catch (const std::runtime_error& error) {
    end(error);
  }
  co_return false;
}

Task<> Coordinator::run_units(Scope& scope) {
  units_ = &scope;
  for (const auto& [name, unit] : graph_.units()) start(unit);
  co_await alongside(ending_.wait(), start_up());
  const bool failed = outcome_.cause == Outcome::Cause::failed || outcome_.cause == Outcome::Cause::error;
  if (failed && options_.keep_on_failure > 0s && !stop_asked_.is_set()) {
    set_phase("Held");
    co_await journal_.save(status());
    notice(fmt::format("keeping the failed session for {}; interrupt muster to end it sooner",
                       format_duration(options_.keep_on_failure)));
    co_await with_timeout(options_.keep_on_failure, stop_asked_.wait());
  }
  units_ = nullptr;
  set_phase("Stopping");
  // Tasks go first, so that they stop in good order and their results are complete.
  co_await dismiss(false);
  for (const auto& [name, unit] : std::map(graph_.units())) {
    if (!lost_.is_set()) co_await run_until(collect(*unit), race(lost_.wait(), grace_period(Duration::max())));
  }
  co_await dismiss(true);
}

void Coordinator::start(std::shared_ptr<Unit> unit) {
  if (units_ != nullptr) units_->spawn(run_unit(std::move(unit)));
}

Task<> Coordinator::run_unit(std::shared_ptr<Unit> unit) {
  try {
    co_await run_until(supervisor_.run(*unit), unit->dismissed.wait());
  } catch (const std::runtime_error& error) {
    unit_failed(*unit, outcome_of(error, status_muster_failed));
  }
  try {
    for (const ServicePlan& service : unit->services) {
      if (!ending_.is_set()) co_await run_until(backend_->remove_service(service.name), ending_.wait());
    }
  } catch (const Error& error) {
    notice(fmt::format("a Service of {} stays until the session ends: {}", unit->name, error.what()));
  }
  for (Instance& instance : unit->instances) {
    if (instance.member.state != State::done && instance.member.state != State::failed)
      supervisor_.set(instance, State::stopped);
  }
  unit->gone.set();
}

Task<Endpoints> Coordinator::endpoints(std::string name) {
  const std::shared_ptr<Unit> unit = graph_.unit(name);
  Endpoints found;
  for (const ServicePlan& service : unit->services) {
    const Endpoints exposed = co_await backend_->exposed(service);
    for (const auto& [port, number] : service.ports) {
      found.emplace(service.subject + "." + port, exposed.contains(port)
                                                      ? exposed.at(port)
                                                      : graph_.address(*unit, service.replica.value_or(0), port));
    }
  }
  for (const auto& [port, number] : unit->role ? unit->role->ports : unit->task->ports)
    found.emplace((name + ".").append(port), graph_.address(*unit, 0, port));
  co_return found;
}

bool Coordinator::holds_up_start(const Unit& unit) const {
  const std::vector<std::string>& tasks = graph_.plan().ready_after;
  return unit.role || std::count(tasks.begin(), tasks.end(), unit.name) > 0;
}

Task<> Coordinator::await_roles() {
  for (const auto& [name, unit] : std::map(graph_.units())) {
    if (!holds_up_start(*unit) || !co_await run_until(unit->ready.wait(), unit->gone.wait())) continue;
    if (!unit->dismissed.is_set()) endpoints_.merge(co_await endpoints(name));
  }
}

Task<> Coordinator::start_up() {
  try {
    if (co_await with_deadline(start_deadline_, await_roles())) {
      set_phase("Running");
      emit({.type = Event::Type::ready, .endpoints = endpoints_});
      announced_.set();
      co_await journal_.save(status());
      co_return;
    }
  } catch (const Error& error) {
    end(error);
  }
  for (const auto& [name, unit] : graph_.units()) {
    if (holds_up_start(*unit) && !unit->ready.is_set()) end(timed_out(first_obstacle(graph_, *unit), options_.timeout));
  }
  end(Error("an exposed Service got no address within the timeout of " + format_duration(options_.timeout) +
            "; a cluster without load balancers needs `expose: NodePort`"));
}

Task<> Coordinator::dismiss(bool roles) {
  std::vector<std::shared_ptr<Unit>> leaving;
  for (const auto& [name, unit] : graph_.units()) {
    if (unit->role.has_value() != roles) continue;
    unit->dismissed.set();
    leaving.push_back(unit);
  }
  for (const std::shared_ptr<Unit>& unit : leaving) co_await unit->gone.wait();
}

Task<> Coordinator::collect(Unit& unit) {
  if (!unit.role || unit.role->collect.empty()) co_return;
  const std::vector<Transfer>& results = unit.role->collect;
  const auto from = [&](Instance& instance) -> Task<> {
    const std::shared_ptr<Replica> replica = instance.replica;
    if (!replica || !(replica->status.open || instance.is_ready() || instance.member.state == State::failed)) co_return;
    const Evaluator evaluate = graph_.evaluator(unit, instance.index);
    std::string problem;
    for (const Transfer& result : results) {
      std::string remote = evaluate(result.remote);
      if (!remote.starts_with('/')) remote = evaluate(Reference{Reference::Kind::workspace}).append("/").append(remote);
      try {
        const std::string local = fmt::format("{}/{}/{}", result.local, instance.member.name, last_step(remote));
        for (const std::string& entry : co_await download(replica->keeper(), remote, local)) {
          notice(fmt::format("{}: left out {}, a device or a link that leads outside", instance.member.name, entry));
        }
      } catch (const Error& error) {
        // Often only one replica writes a given result.
        if (!contains(error.what(), "does not exist")) problem = error.what();
        notice(fmt::format("{}: {}", instance.member.name, error.what()));
      }
    }
    if (!problem.empty()) throw Error("the results of " + instance.member.name + " could not be collected");
  };
  try {
    co_await for_each_instance(unit, from);
  } catch (const Error& error) {
    spoil(error.what());
  }
}

Task<> Coordinator::release() {
  try {
    co_await backend_->release();
  } catch (const Error& error) {
    spoil(error.what());
  }
}

void Coordinator::spoil(const std::string& problem) {
  notice(problem);
  if (outcome_.cause == Outcome::Cause::finished || outcome_.cause == Outcome::Cause::stopped) {
    outcome_ = {
        .cause = Outcome::Cause::error, .status = status_muster_failed, .reason = outcome_.reason + ", but " + problem};
  }
}

void Coordinator::add(RoleSpec role) {
  if (ending_.is_set()) throw InputError("the session is ending");
  start(graph_.add(std::move(role)));
}

void Coordinator::add(TaskSpec task) {
  if (ending_.is_set()) throw InputError("the session is ending");
  start(graph_.add(std::move(task)));
}

Task<> Coordinator::remove(std::string name) {
  const std::shared_ptr<Unit> unit = graph_.unit(name);
  graph_.check_removal(name);
  unit->dismissed.set();
  // Shielded, so that a caller who gives up does not leave the name taken.
  if (opened_.is_set()) co_await shield(unit->gone.wait());
  if (graph_.units().contains(name) && graph_.unit(name) == unit) graph_.erase(name);
  publish();
}

Task<bool> Coordinator::ready(std::string name) {
  const std::shared_ptr<Unit> unit = graph_.unit(name);
  co_await race(unit->ready.wait(), race(unit->dismissed.wait(), ending_.wait()));
  co_return unit->ready.is_set();
}

Task<> Coordinator::deliver(std::string role, std::string local, std::string remote) {
  const std::shared_ptr<Unit> unit = graph_.unit(role);
  if (!unit->role) throw InputError(role + " is a task, but files go to a role");
  const Delivery delivery{co_await run_blocking([local] { return pack(local); }),
                          remote.empty() ? last_step(local) : remote};
  std::map<int, std::shared_ptr<Replica>> served;
  const auto has_it = [&](const Instance& instance) {
    return instance.member.state == State::done || (instance.replica && instance.replica == served[instance.index]);
  };
  const auto to = [&](Instance& instance) -> Task<> {
    co_await instance.changed.until([&] { return instance.is_ready() && instance.replica; });
    if (has_it(instance)) co_return;
    served[instance.index] = instance.replica;
    co_await supervisor_.deliver(instance, delivery);
  };
  // A replica that is replaced meanwhile gets the file again.
  while (!std::all_of(unit->instances.begin(), unit->instances.end(), has_it)) {
    if (!co_await run_until(for_each_instance(*unit, to), unit->dismissed.wait())) throw Error(role + " was stopped");
  }
  unit->deliveries.push_back(delivery);
}

void Coordinator::stop(std::string reason, int status) {
  stop_asked_.set();
  end({.cause = Outcome::Cause::stopped, .status = status, .reason = std::move(reason)});
}

void Coordinator::hurry() { hurried_.set(); }

void Coordinator::end(Outcome outcome) {
  if (ending_.is_set()) return;
  outcome_ = std::move(outcome);
  ending_.set();
  emit({.type = Event::Type::ending, .outcome = outcome_});
}

void Coordinator::end(const std::exception& error) {
  const bool bad_input = dynamic_cast<const InputError*>(&error) != nullptr && !opened_.is_set();
  end(outcome_of(error, bad_input ? 2 : status_muster_failed));
}

void Coordinator::unit_failed(Unit& unit, Outcome outcome) {
  if (!unit.task || !unit.task->optional) return end(std::move(outcome));
  if (unit.failure) return;
  notice(outcome.reason + "; the session goes on");
  unit.failure = std::move(outcome);
  unit.dismissed.set();
}

void Coordinator::member_changed(const Instance& instance) {
  emit({.type = Event::Type::member, .member = instance.member});
  publish();
  if (instance.member.state != State::done || units_ == nullptr) return;
  const Unit& unit = *instance.unit;
  const std::string& until = graph_.plan().until;
  if (until != instance.member.name &&
      (until != unit.name || unit.done_count < static_cast<int>(unit.instances.size())))
    return;
  units_->spawn([this, until]() -> Task<> {
    // If this exit also made the last role ready, that is told first.
    const auto is_ready = [this](const auto& entry) {
      return !holds_up_start(*entry.second) || entry.second->ready.is_set();
    };
    if (std::all_of(graph_.units().begin(), graph_.units().end(), is_ready))
      co_await with_timeout(100ms, announced_.wait());
    end({.cause = Outcome::Cause::finished, .source = until, .reason = until + " exited with status 0"});
  });
}

void Coordinator::set_phase(std::string phase) {
  phase_ = std::move(phase);
  publish();
}

void Coordinator::publish() {
  int ready = 0;
  int replicas = 0;
  for (const auto& [name, unit] : graph_.units()) {
    ready += unit->role ? unit->ready_count : 0;
    replicas += unit->role ? unit->role->replicas : 0;
  }
  backend_->publish(phase_, ready, replicas);
}

void Coordinator::notice(const std::string& message) const { emit({.type = Event::Type::notice, .message = message}); }

void Coordinator::emit(const Event& event) const {
  if (options_.on_event) options_.on_event(event);
}

Task<RunFolder> Coordinator::opened() {
  co_await opened_.wait();
  co_return journal_.folder();
}

std::vector<Member> Coordinator::members() const {
  std::vector<Member> members;
  for (const bool roles : {true, false}) {
    for (const auto& [name, unit] : graph_.units()) {
      if (unit->role.has_value() != roles) continue;
      for (const Instance& instance : unit->instances) members.push_back(instance.member);
    }
  }
  return members;
}

JsonObject Coordinator::status() const {
  JsonArray all;
  int ready = 0;
  int replicas = 0;
  for (const Member& member : members()) {
    all.emplace_back(to_json(member));
    if (!member.is_replica) continue;
    ++replicas;
    ready += member.state == State::ready || member.state == State::done ? 1 : 0;
  }
  JsonObject status{{"name", graph_.plan().name},
                    {"backend", backend_->is_local() ? "local" : "kubernetes"},
                    {"namespace", backend_->namespace_name()},
                    {"server", backend_->server()},
                    {"phase", phase_},
                    {"ready", ready},
                    {"replicas", replicas},
                    {"started", format_time(started_at_)},
                    {"endpoints", json_object(endpoints_)},
                    {"members", all}};
  if (ended_at_) status["ended"] = format_time(*ended_at_);
  if (ending_.is_set()) status["outcome"] = to_json(outcome_);
  return status;
}

JsonObject Coordinator::surroundings(const std::string& replica) {
  const Target target = find_target(graph_.plan(), replica).value_or(Target{replica});
  const std::shared_ptr<Unit> unit = graph_.unit(target.name);
  const Instance& instance = unit->instances.at(target.replica.value_or(0));
  if (!unit->role || !instance.replica) throw InputError(replica + " is not a replica that runs now");
  JsonObject ports;
  for (const auto& [name, declared] : unit->role->ports) {
    for (const std::string& key : {name, std::to_string(declared)})
      ports[key] = graph_.port(*unit, instance.index, name);
  }
  const ReplicaStatus& place = instance.replica->status;
  return {{"env", json_object(place.env)},
          {"workdir", std::filesystem::absolute(place.workdir.empty() ? "." : place.workdir).string()},
          {"ports", ports}};
}

std::vector<std::pair<std::string, std::string>> Coordinator::objects() const {
  const std::string& session = graph_.plan().name;
  std::vector<std::pair<std::string, std::string>> found{{backend_->anchor_kind(), session}, {"Service", session}};
  for (const auto& [name, unit] : graph_.units()) {
    for (const ServicePlan& service : unit->services) found.emplace_back("Service", service.name);
    for (int index = 0; unit->role && index < unit->role->replicas; ++index)
      found.emplace_back("Pod", pod_name(session, *unit->role, index));
  }
  return found;
}

std::string Coordinator::dry_run() { return describe_plan(graph_, options_); }

}  // namespace muster
