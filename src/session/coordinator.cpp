#include "session/coordinator.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "backend/capacity.hpp"
#include "backend/kubernetes/kubernetes_backend.hpp"
#include "backend/local/local_backend.hpp"
#include "kube/api_error.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "runtime/worker.hpp"
#include "session/dry_run.hpp"
#include "session/report.hpp"
#include "session/role_files.hpp"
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
    publish();
    co_await with_scope([this](Scope& units) { return run_units(units); });
  }
  constexpr std::array phases{"Succeeded", "Failed", "Stopped", "Failed"};
  const auto settle = [&] {
    phase_ = phases.at(static_cast<std::size_t>(outcome_.cause));
    ended_at_ = std::chrono::system_clock::now();
  };
  settle();
  // Whoever has detached a session can learn of its failure from the record alone.
  if (before_release && (opened_.is_set() || !options_.inherited_anchor.empty()) && !lost_.is_set())
    co_await before_release();
  co_await release();
  settle();
  co_await journal_.flush();
  co_await journal_.save(status());
  emit({.type = Event::Type::end, .outcome = outcome_});
  scope.cancel("the session has ended");
}

Task<bool> Coordinator::claim() {
  try {
    check_descriptors(graph_.plan(), backend_->is_local());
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
  co_await alongside(alongside(ending_.wait(), start_up()), keep_deadline());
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
    if (service.exposure.type == "Headless") continue;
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

Task<> Coordinator::keep_deadline() {
  const auto deadline = graph_.plan().deadline;
  if (!deadline) co_return;
  co_await sleep_for(*deadline);
  if (concluding_) co_return;
  end({.cause = Outcome::Cause::failed,
       .status = status_past_deadline,
       .reason = "the deadline of " + format_duration(*deadline) + " has passed"});
}

Task<> Coordinator::conclude() {
  const TimePoint began = now();
  for (const auto& [name, unit] : std::map(graph_.units())) {
    const Duration patience = unit->role ? unit->role->finish_within : 0s;
    if (patience == 0s) continue;
    for (Instance& instance : unit->instances) {
      const auto has_ended = [&] { return instance.retired || instance.member.state >= State::done; };
      if (!co_await with_deadline(began + patience, instance.changed.until(has_ended))) {
        notice(fmt::format("{} has not ended {} after {}, so it is stopped", instance.member.name,
                           format_duration(patience), graph_.plan().until));
      }
    }
  }
  // If this exit also made the last role ready, that is told first.
  const auto is_ready = [this](const auto& entry) {
    return !holds_up_start(*entry.second) || entry.second->ready.is_set();
  };
  if (std::all_of(graph_.units().begin(), graph_.units().end(), is_ready))
    co_await with_timeout(100ms, announced_.wait());
  const std::string& until = graph_.plan().until;
  end({.cause = Outcome::Cause::finished, .source = until, .reason = until + " exited with status 0"});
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
  try {
    co_await collect_results(graph_, unit, [this](const std::string& text) { notice(text); });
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

Task<> Coordinator::scale(std::string role, int replicas) {
  if (ending_.is_set() || concluding_) throw InputError("the session is ending");
  const std::shared_ptr<Unit> unit = graph_.unit(role);
  graph_.resize(*unit, replicas);
  publish();
  Instance* awaited = nullptr;
  const auto settle = [&]() -> Task<> {
    for (std::size_t index = 0; index < unit->instances.size(); ++index) {
      awaited = &unit->instances[index];
      co_await awaited->changed.until([&] { return awaited->retired ? !awaited->kept : awaited->is_ready(); });
    }
  };
  const Duration limit = options_.timeout > 0s ? options_.timeout : Duration::max();
  if (co_await run_until(settle(), race(sleep_for(limit), unit->dismissed.wait()))) co_return;
  throw Error(unit->dismissed.is_set() || awaited == nullptr ? role + " was stopped"
                                                             : timed_out(*awaited, limit).reason);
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
  co_await deliver_to_all(supervisor_, *unit, delivery);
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
  if (concluding_ && !ending_.is_set()) {
    return notice(fmt::format("{}; {} had already succeeded", outcome.reason, graph_.plan().until));
  }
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
  if (until != instance.member.name && (until != unit.name || unit.done_count < unit.width)) return;
  if (std::exchange(concluding_, true)) return;
  supervisor_.stop_restarting();
  units_->spawn(race(conclude(), ending_.wait()));
}

void Coordinator::set_phase(std::string phase) {
  phase_ = std::move(phase);
  publish();
}

JsonObject Coordinator::summary() const {
  int ready = 0;
  int replicas = 0;
  int returning = 0;
  for (const auto& [name, unit] : graph_.units()) {
    if (!unit->role) continue;
    ready += unit->ready_count;
    replicas += unit->role->replicas;
    returning += unit->returning_count;
  }
  const Plan& plan = graph_.plan();
  return {{"phase", phase_ == "Running" && returning > 0 ? "Restarting" : phase_},
          {"ready", ready},
          {"replicas", replicas},
          {"type", plan.type},
          {"chief", chief_of(plan)},
          {"gpus_requested", gpus_of(plan)}};
}

void Coordinator::publish() {
  constexpr std::size_t most_shown = 30;
  constexpr std::size_t longest_text = 300;
  // What pods cannot tell a reader elsewhere: of each task, and each role that is held back, the first member.
  JsonArray podless;
  for (const auto& [name, unit] : graph_.units()) {
    if (podless.size() == most_shown) break;
    Member member = unit->instances.front().member;
    member.detail = valid_utf8(member.detail.substr(0, longest_text));
    if (unit->task || member.state == State::waiting) podless.emplace_back(to_json(member));
  }
  JsonObject published = summary();
  published["podless"] = std::move(podless);
  if (ending_.is_set()) published["reason"] = valid_utf8(outcome_.reason.substr(0, longest_text));
  backend_->publish(published);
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
      for (const Instance& instance : unit->instances) {
        if (!instance.retired || instance.kept) members.push_back(instance.member);
      }
    }
  }
  return members;
}

JsonObject Coordinator::status() const {
  JsonArray all;
  for (const Member& member : members()) {
    const int index =
        member.name == member.unit ? 0 : split_replica_name(member.name).value_or(std::pair<std::string, int>()).second;
    all.emplace_back(to_json(member)).as_object()["timeline"] = graph_.unit(member.unit)->instances.at(index).timeline;
  }
  JsonObject status{{"name", graph_.plan().name},
                    {"backend", backend_->is_local() ? "local" : "kubernetes"},
                    {"namespace", backend_->namespace_name()},
                    {"server", backend_->server()},
                    {"started", format_time(started_at_)},
                    {"endpoints", json_object(endpoints_)},
                    {"members", all}};
  for (const auto& entry : summary()) status[entry.key()] = entry.value();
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
