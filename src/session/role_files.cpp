#include "session/role_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/text.hpp"
#include "session/transfer.hpp"

namespace muster {
namespace {
using State = Member::State;

/// Runs `work` for each instance at once. Each gets its turn, and then the first error is thrown.
Task<> for_each_instance(Unit& unit, std::function<Task<>(Instance&)> work) {
  std::string problem;
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (Instance& instance : unit.instances) {
      if (instance.retired) continue;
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

Task<> deliver_to_all(Supervisor& supervisor, Unit& unit, Delivery delivery) {
  std::map<int, std::shared_ptr<Replica>> served;
  const auto has_it = [&](const Instance& instance) {
    return instance.retired || instance.member.state == State::done ||
           (instance.replica && instance.replica == served[instance.index]);
  };
  const auto to = [&](Instance& instance) -> Task<> {
    co_await instance.changed.until([&] { return instance.retired || (instance.is_ready() && instance.replica); });
    if (has_it(instance)) co_return;
    served[instance.index] = instance.replica;
    co_await supervisor.deliver(instance, delivery);
  };
  // A replica that is replaced meanwhile gets the file again.
  while (!std::all_of(unit.instances.begin(), unit.instances.end(), has_it)) {
    if (!co_await run_until(for_each_instance(unit, to), unit.dismissed.wait()))
      throw Error(unit.name + " was stopped");
  }
  unit.deliveries.push_back(delivery);
}

Task<> collect_results(LiveGraph& graph, Unit& unit, std::function<void(const std::string&)> notice) {
  if (!unit.role || unit.role->collect.empty()) co_return;
  const std::vector<Transfer>& results = unit.role->collect;
  notice("collecting the results of " + unit.name);
  Semaphore downloads(transfers_at_once);
  const auto from = [&](Instance& instance) -> Task<> {
    const Semaphore::Permit permit = co_await downloads.acquire();
    const std::shared_ptr<Replica> replica = instance.replica;
    if (!replica || !(replica->status.open || instance.is_ready() || instance.member.state == State::failed)) co_return;
    const Evaluator evaluate = graph.evaluator(unit, instance.index);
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
  co_await for_each_instance(unit, from);
}

}  // namespace muster
