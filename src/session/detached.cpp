// What a coordinator does only when it outlives its client.

#include <fmt/core.h>

#include <algorithm>

#include "runtime/trace.hpp"
#include "runtime/worker.hpp"
#include "session/coordinator.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t spares_wanted = 2;
/// They are looked through after each input of the state machine, so they must be few.
constexpr int candidates_of_a_role = 8;
constexpr std::size_t most_candidates = 24;

}  // namespace

std::shared_ptr<AgentClient> Coordinator::agent_of(const machine::MemberId& replica) const {
  const std::shared_ptr<Run> run = run_of(replica);
  const bool is_ready = run && state_.units.at(replica.unit).members.at(replica.index).can_host();
  return is_ready && run->replica && run->replica->status.open ? run->replica->agent() : nullptr;
}

std::vector<machine::MemberId> Coordinator::spare_keepers(const Plan& plan) {
  std::vector<machine::MemberId> all;
  for (const RoleSpec& role : plan.roles) {
    // Beside an image's own entrypoint, an agent is started only for a task or a file.
    const int count = role.main.args && role.main.command.empty() ? 0 : std::min(role.replicas, candidates_of_a_role);
    for (int index = 0; index < count && all.size() < most_candidates; ++index) all.push_back({role.name, index});
  }
  return all;
}

Task<> Coordinator::keep_spares(std::string local, std::string remote, std::string key) {
  const std::vector<machine::MemberId> candidates = spare_keepers(plan());
  const Package package = co_await run_blocking([local] { return pack(local); });
  std::vector<std::weak_ptr<Run>> holders;
  std::vector<std::weak_ptr<Run>> tried;
  std::shared_ptr<Run> next;
  const auto is_going = [](const std::weak_ptr<Run>& run) { return run.expired() || run.lock()->stop.is_set(); };
  const auto find_next = [&] {
    std::erase_if(holders, is_going);
    std::erase_if(tried, is_going);
    if (holders.size() == spares_wanted || state_.verdict) return false;
    for (const machine::MemberId& id : candidates) {
      next = run_of(id);
      const auto is_next = [&](const std::weak_ptr<Run>& run) { return run.lock() == next; };
      if (next && std::none_of(tried.begin(), tried.end(), is_next) && agent_of(id)) return true;
    }
    next.reset();
    return false;
  };
  const auto leave_spare = [&](std::shared_ptr<AgentClient> agent) -> Task<> {
    co_await courier_.send(agent, package, remote);
    co_await (co_await agent->ask(agent::Kind::offer, agent::encode(agent::Offer{remote, key, true})))
        ->expect(agent::Kind::done);
  };
  while (true) {
    co_await changed_.until(find_next);
    const std::shared_ptr<Run> run = std::exchange(next, nullptr);
    tried.push_back(run);
    try {
      if (co_await run_until(leave_spare(agent_of(run->id)), run->stop.wait())) holders.push_back(run);
    } catch (const Error& error) {
      trace(fmt::format("{} has no spare of the coordinator's files: {}", run->name, error.what()));
    }
  }
}

void Coordinator::show_results(KeptResults results) {
  results_ = std::move(results);
  backend_->summary_changed();
}

Task<> Coordinator::empty_out() {
  try {
    if (!co_await with_timeout(1min, backend_->empty_out())) throw Error("the API server has not answered for 1m");
  } catch (const Error& error) {
    notice(fmt::format("some of the session's objects stay until its results have gone: {}", error.what()));
  }
}

}  // namespace muster
