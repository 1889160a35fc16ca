// Carries out the actions of the state machine. None of these waits: what takes time is spawned in the session's scope,
// and reports back with an input.

#include <fmt/core.h>

#include "kube/api_error.hpp"
#include "runtime/worker.hpp"
#include "session/coordinator.hpp"
#include "session/files/results.hpp"
#include "session/machine/views.hpp"
#include "session/timeline.hpp"

namespace muster {
namespace action = machine::action;
namespace input = machine::input;

void Coordinator::carry_out(const action::MakeEarly& action) {
  if (work_of(action.unit)->clearing.is_set()) work_.erase(action.unit);
  const std::shared_ptr<UnitWork> work = work_of(action.unit);
  if (!backend_->can_hold(*find_role(plan(), action.unit)) || std::exchange(work->is_made_early, true)) return;
  scope_->spawn(race(make_early(action.unit, work), work->clearing.wait()));
}

void Coordinator::carry_out(const action::Prepare& action) {
  // A callback may have added this unit in the very moment in which another of its name was removed.
  if (work_of(action.unit)->clearing.is_set()) work_.erase(action.unit);
  const std::shared_ptr<UnitWork> work = work_of(action.unit);
  work->preparing = true;
  scope_->spawn([this, work, unit = action.unit]() -> Task<> {
    try {
      co_await run_until(prepare(unit, work), work->clearing.wait());
    } catch (const std::runtime_error& error) {
      feed(input::UnitFault{unit, kube::cause_of(error)});
    }
    work->preparing = false;
    changed_.notify();
  });
}

Task<Package> Coordinator::pack_for_delivery(std::string path) {
  Package package = co_await run_blocking([depot = depot_, path] { return depot.keep(path); });
  for (const std::string& link : package->loose_links)
    notice(link + " is a link to something that is not delivered with it, so it may lead nowhere in the replicas");
  co_return package;
}

Task<> Coordinator::prepare(std::string unit, std::shared_ptr<UnitWork> work) {
  const RoleSpec* role = find_role(plan(), unit);
  for (const Transfer& file : role != nullptr ? role->files : std::vector<Transfer>())
    work->deliveries.add({co_await pack_for_delivery(file.local), file.remote});
  const auto add_services = [&](bool headless) {
    return with_scope([this, &unit, headless](Scope& scope) -> Task<> {
      for (ServicePlan& service : services_of(plan(), unit)) {
        if ((service.exposure.type == "Headless") == headless) scope.spawn(backend_->add_service(std::move(service)));
      }
      co_return;
    });
  };
  // Pods may look a Service up as they start. A headless one has no address before its pods do, so it need not be
  // first.
  co_await add_services(false);
  feed(input::Prepared{unit});
  co_await add_services(true);
}

void Coordinator::carry_out(const action::Clear& action) { scope_->spawn(clear(action.unit, work_of(action.unit))); }

Task<> Coordinator::clear(std::string unit, std::shared_ptr<UnitWork> work) {
  work->clearing.set();
  for (const auto& [index, early] : work->early) early->drop.set();
  co_await changed_.until([&] { return !work->preparing && work->early.empty(); });
  try {
    // The Services of a session that is ending go with the rest of it.
    for (const ServicePlan& service : ending_.is_set() ? std::vector<ServicePlan>() : services_of(plan(), unit))
      co_await run_until(backend_->remove_service(service.name), ending_.wait());
  } catch (const Error& error) {
    notice(fmt::format("a Service of {} stays until the session ends: {}", unit, error.what()));
  }
  feed(input::Cleared{std::move(unit)});
}

void Coordinator::carry_out(const action::Start& action) {
  const machine::MemberId& id = action.member;
  const std::shared_ptr<UnitWork> work = work_of(id.unit);
  const auto run = work->runs[id.index] = std::make_shared<Run>(id, state_.units.at(id.unit).members.at(id.index).name);
  if (const auto early = work->early.find(id.index); early != work->early.end()) run->early = early->second;
  std::vector<Host> hosts;
  hosts.reserve(action.hosts.size());
  for (const machine::MemberId& host : action.hosts)
    hosts.push_back({host, pod_name(plan().name, *find_role(plan(), host.unit), host.index), run_of(host)->replica});
  const RunContext context{plan().name, *backend_, journal_, values_,
                           [this](machine::Input input) { feed(std::move(input)); }};
  const RoleSpec* role = find_role(plan(), id.unit);
  scope_->spawn(attend(run, work,
                       role != nullptr ? run_replica(context, *run, *role, std::move(hosts), work->deliveries)
                                       : run_task(context, *run, *find_task(plan(), id.unit), std::move(hosts))));
}

Task<> Coordinator::attend(std::shared_ptr<Run> run, std::shared_ptr<UnitWork> work, Task<> life) {
  try {
    if (!run->stop.is_set()) co_await run_until(std::move(life), run->stop.wait());
  } catch (const std::runtime_error& error) {
    feed(input::RunFault{run->id, {.code = Code::start_failed, .message = error.what()}});
  }
  if (run->early) run->early->drop.set();
  work->runs.erase(run->id.index);
  feed(input::Gone{run->id});
}

void Coordinator::carry_out(const action::Stop& action) {
  if (const std::shared_ptr<Run> run = run_of(action.member)) run->stop.set();
}

void Coordinator::carry_out(const action::Collect& action) { scope_->spawn(collect(run_of(action.member))); }

Task<> Coordinator::collect(std::shared_ptr<Run> run) {
  Replica& replica = *run->replica;
  const auto copy = [&]() -> Task<> {
    const Semaphore::Permit permit = co_await transfers_.acquire();
    co_await collect_results(replica, *find_role(plan(), run->id.unit), run->name, values_.evaluator(run->id),
                             [this](const std::string& text) { notice(text); });
  };
  Cause problem{Code::results_lost, run->name};
  try {
    const auto until_lost = [&] { return replica.changed.until([&] { return replica.status.lost; }); };
    if (!replica.status.lost && co_await run_until(copy(), race(until_lost(), results_given_up_.wait()))) {
      problem = {};
    } else {
      problem.message = replica.status.lost ? "its pod or its node is gone" : "collecting was given up";
    }
  } catch (const std::runtime_error& error) {
    problem.message = error.what();
  }
  feed(input::Collected{run->id, std::move(problem)});
}

void Coordinator::carry_out(const action::GiveUpResults&) { results_given_up_.set(); }

void Coordinator::carry_out(const action::Hurry&) { hurried_.set(); }

void Coordinator::carry_out(const action::FindEndpoints& action) {
  scope_->spawn(race(find_endpoints(action.units), ending_.wait()));
}

Task<> Coordinator::find_endpoints(std::vector<std::string> units) {
  try {
    Endpoints all;
    for (const std::string& unit : units) {
      if (has(unit)) all.merge(co_await endpoints(unit));
    }
    feed(input::EndpointsFound{std::move(all)});
  } catch (const Error& error) {
    feed(input::Fault{kube::cause_of(error)});
  }
}

void Coordinator::carry_out(const action::Save&) { scope_->spawn(save()); }

Task<> Coordinator::save() { co_await journal_.save(status()); }

void Coordinator::carry_out(const action::Release&) { release_due_.set(); }

void Coordinator::carry_out(const action::TellMember& action) {
  note_step(work_of(action.id.unit)->timelines[action.id.index], action.member, std::chrono::system_clock::now());
  emit({.type = Event::Type::member, .member = to_member(action.id.unit, action.member, action.is_replica)});
}

void Coordinator::carry_out(const action::TellReady&) {
  emit({.type = Event::Type::ready, .endpoints = state_.endpoints});
}

void Coordinator::carry_out(const action::TellNotice& action) {
  notice((action.source.empty() ? "" : action.source + " ") + sentence(action.cause));
}

void Coordinator::carry_out(const action::TellFailure& action) {
  using Why = action::TellFailure::Why;
  const std::string failure = sentence(action.failure);
  if (action.why == Why::optional) notice(failure + "; the session goes on");
  if (action.why == Why::after_success) notice(fmt::format("{}; {} had already succeeded", failure, plan().until));
  if (action.why == Why::after_failure) notice("also: " + failure);
}

void Coordinator::carry_out(const action::TellEnding& action) {
  ending_.set();
  emit({.type = Event::Type::ending, .outcome = to_outcome(action.verdict)});
}

}  // namespace muster
