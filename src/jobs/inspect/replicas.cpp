#include "jobs/inspect/replicas.hpp"

#include <fmt/core.h>

#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// Each takes a connection to the API server.
constexpr std::size_t visits_at_once = 32;
constexpr Duration visit_limit = 15s;
constexpr Duration silence_limit = 3s;

}  // namespace

Task<Inspections> inspect_each(const Replicas& replicas, agent::Inspect wanted) {
  Inspections all(replicas.size());
  Semaphore turns(visits_at_once);
  const auto look_into = [&](ReplicaAccess& replica, Inspected& place) -> Task<> {
    const Semaphore::Permit permit = co_await turns.acquire();
    place.name = replica.name;
    const auto ask = [&](std::shared_ptr<AgentClient> agent) -> Task<> {
      place.found = co_await agent->inspect(wanted);
    };
    try {
      if (!co_await with_timeout(visit_limit, replica.visit(ask))) place.problem = "its agent does not answer";
    } catch (const Error& error) {
      place.problem = error.what();
    }
  };
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (std::size_t at = 0; at < all.size(); ++at) scope.spawn(look_into(*replicas[at], all[at]));
    co_return;
  });
  co_return all;
}

Task<> add_silence(Jobs& jobs, JobStatus& status) {
  if (status.via != "session" || status.ended || status.socket || status.all_members().empty()) co_return;
  std::map<std::string, std::int64_t> silent_ms;
  try {
    for (Inspected& place :
         (co_await with_timeout(silence_limit, jobs.inspect(status.name, {}))).value_or(Inspections())) {
      // The ranks of an MPI task are in several replicas.
      for (const auto& [member, own] : place.found.silent_ms) {
        std::int64_t& shortest = silent_ms.emplace(member, own).first->second;
        shortest = std::min(shortest, own);
      }
    }
  } catch (const Error& error) {
    trace(fmt::format("the silence of {} is unknown: {}", status.name, error.what()));
  }
  if (!status.members) co_return;
  for (MemberStatus& each : *status.members) {
    if (silent_ms.contains(each.member.name)) each.silent.emplace(silent_ms.at(each.member.name) / 1000);
  }
}

}  // namespace muster
