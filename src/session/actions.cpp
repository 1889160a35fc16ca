// Carries out the actions of the state machine. None of these waits: what takes time is spawned in the session's scope,
// and reports back with an input.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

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
  if (backend_->is_gang()) return;  // `keep_gang_whole` makes its replicas.
  if (!backend_->can_hold(*find_role(plan(), action.unit)) || std::exchange(work->is_made_early, true)) return;
  scope_->spawn(race(make_early(action.unit, work), work->clearing.wait()));
}

void Coordinator::carry_out(const action::DropEarly&) {
  for (const auto& [unit, work] : work_) {
    for (const auto& [index, early] : work->early) {
      if (!early->is_taken) early->drop.set();
    }
  }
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

Task<Delivery> Coordinator::pack_for_delivery(Transfer file) {
  Delivery delivery{.remote = file.remote, .local = file.local};
  if (const auto found = packed.find(file.local); found != packed.end() && file.choice != Transfer::Choice::all) {
    delivery.mirror = found->second;
    delivery.package = delivery.mirror->package();
    co_return delivery;
  }
  delivery.package = co_await run_blocking(
      [depot = depot_, path = file.local, chosen = co_await choose_files(file)] { return depot.keep(path, chosen); });
  for (const std::string& link : delivery.package->loose_links) notice(about_loose_link(link));
  co_return delivery;
}

Task<> Coordinator::prepare(std::string unit, std::shared_ptr<UnitWork> work) {
  const RoleSpec* role = find_role(plan(), unit);
  // A unit that has been adopted while active has its deliveries already.
  const bool packs = role != nullptr && state_.units.at(unit).stage == machine::UnitState::Stage::preparing;
  for (const Transfer& file : packs ? role->files : std::vector<Transfer>())
    work->deliveries.add(co_await pack_for_delivery(file));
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

Turn Coordinator::turn_for(const action::Start& action) const {
  const machine::UnitState& unit = state_.units.at(action.member.unit);
  const machine::MemberState& member = unit.members.at(action.member.index);
  Turn turn{member.started_as,
            fmt::format("{}#{}.{}{}", member.name, unit.serial, member.started_as, tag_),
            {},
            action.adoption};
  for (const machine::MemberId& host : action.hosts) {
    if (const std::shared_ptr<Run> its_run = run_of(host); its_run && its_run->replica)
      turn.hosts.push_back({host, pod_name(plan().name, *find_role(plan(), host.unit), host.index), its_run->replica});
  }
  return turn;
}

void Coordinator::carry_out(const action::Start& action) {
  const machine::MemberId& id = action.member;
  if (const std::shared_ptr<Run> halted = run_of(id)) {
    halted->next_turn = turn_for(action);
    return halted->changed.notify();
  }
  const std::shared_ptr<UnitWork> work = work_of(id.unit);
  const auto run = work->runs[id.index] = std::make_shared<Run>(id, state_.units.at(id.unit).members.at(id.index).name);
  if (const auto early = work->early.find(id.index); early != work->early.end()) run->early = early->second;
  if (!action.adoption) run->taken_up.set();
  scope_->spawn(attend(run, work, live(run, work, spec_of(id.unit), action, turn_for(action))));
}

Coordinator::Spec Coordinator::spec_of(const std::string& unit) {
  if (starting_.role && starting_.role->name == unit) return starting_;
  if (const RoleSpec* role = find_role(plan(), unit)) return starting_ = {.role = std::make_shared<RoleSpec>(*role)};
  return {.task = std::make_shared<TaskSpec>(*find_task(plan(), unit))};
}

Task<> Coordinator::live(std::shared_ptr<Run> run, std::shared_ptr<UnitWork> work, Spec spec, action::Start action,
                         Turn turn) {
  const TaskSpec* task = spec.task.get();
  const auto is_being_adopted = [this](const machine::MemberId& host) {
    const std::shared_ptr<Run> its_run = run_of(host);
    return its_run && !its_run->taken_up.is_set();
  };
  // A host that was saved as ready lets a new run start, although it has no address until it has been taken up.
  if (action.adoption || std::any_of(action.hosts.begin(), action.hosts.end(), is_being_adopted)) {
    for (const machine::MemberId& host : action.hosts) {
      if (const std::shared_ptr<Run> its_run = run_of(host)) co_await its_run->taken_up.wait();
    }
    turn = turn_for(action);
    if (task != nullptr && turn.hosts.size() < action.hosts.size()) co_return;
  }
  if (!action.adoption && task != nullptr && ends_with_coordinator(*task))
    co_await backend_->until_saved();  // No agent could tell a successor that it has run.
  RunContext context{plan().name,
                     *backend_,
                     journal_,
                     values_,
                     [this](machine::Input input) { feed(std::move(input)); },
                     [this](const std::string& text) { notice(text); }};
  // On one machine, all programs find the coordinator's own socket.
  if (on_breakpoint && !backend_->traits().shares_one_machine) {
    context.on_breakpoint = [this](std::unique_ptr<ByteStream> caller) {
      return journal_.excuse_silence(on_breakpoint(std::move(caller)));
    };
  }
  co_await (task != nullptr ? run_task(context, *run, *task, std::move(turn))
                            : run_replica(context, *run, *spec.role, std::move(turn), work->deliveries));
}

Task<> Coordinator::attend(std::shared_ptr<Run> run, std::shared_ptr<UnitWork> work, Task<> life) {
  try {
    if (!run->stop.is_set()) co_await run_until(std::move(life), run->stop.wait());
  } catch (const std::runtime_error& error) {
    feed(input::RunFault{run->id, {.code = Code::start_failed, .message = error.what()}});
  }
  if (run->early) run->early->drop.set();
  run->taken_up.set();
  run->halt = Run::Halt::no;
  run->changed.notify();
  work->peaks[run->id.index] = peak_memory_of(run->id);
  work->runs.erase(run->id.index);
  feed(input::Gone{run->id});
}

void Coordinator::carry_out(const action::Stop& action) {
  const std::shared_ptr<Run> run = run_of(action.member);
  if (!run) return;
  // The backend sees to the saving before it removes a replica.
  const bool must_be_saved = !succession_.custody.key.empty() && !is_role(action.member.unit);
  if (run->taken_up.is_set() && !must_be_saved) return run->stop.set();
  scope_->spawn([this, run, must_be_saved]() -> Task<> {
    co_await until_stoppable(run, must_be_saved);
    run->stop.set();
  });
}

void Coordinator::carry_out(const action::Halt& action) {
  const std::shared_ptr<Run> run = run_of(action.member);
  run->halt = Run::Halt::announced;
  scope_->spawn([this, run]() -> Task<> {
    co_await until_stoppable(run, true);
    if (run->halt == Run::Halt::announced) run->halt = Run::Halt::due;
    run->changed.notify();
  });
}

void Coordinator::carry_out(const action::Collect& action) { scope_->spawn(collect(run_of(action.member))); }

Task<> Coordinator::collect(std::shared_ptr<Run> run) {
  co_await until_stoppable(run, false);
  if (!run->replica)
    co_return feed(input::Collected{run->id, {Code::results_lost, run->name, "", "its pod could not be reached"}});
  // A replica that is being halted may be writing its checkpoint.
  if (run->halt != Run::Halt::no)
    co_await race(run->changed.until([&] { return run->halt == Run::Halt::no; }), results_given_up_.wait());
  Replica& replica = *run->replica;
  const auto copy = [&]() -> Task<> {
    const Semaphore::Permit permit = co_await transfers_.acquire();
    RoleSpec role = *find_role(plan(), run->id.unit);
    for (Transfer& result : role.collect) result.local = std::filesystem::path(results_folder) / result.local;
    co_await collect_results(replica, role, run->name, values_.evaluator(run->id), earlier_results_, began_,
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
  backend_->session_ends(dismissed.is_set());
  emit({.type = Event::Type::ending, .outcome = to_outcome(action.verdict)});
}

}  // namespace muster
