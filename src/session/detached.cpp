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

}  // namespace

std::shared_ptr<AgentClient> Coordinator::agent_of(const machine::MemberId& replica) const {
  const std::shared_ptr<Run> run = run_of(replica);
  const bool is_ready = run && state_.units.at(replica.unit).members.at(replica.index).can_host();
  return is_ready && run->replica ? run->replica->agent() : nullptr;
}

Task<> Coordinator::keep_spares(std::string local, std::string remote) {
  const Package package = co_await run_blocking([local] { return pack(local); });
  std::vector<std::weak_ptr<Run>> holders;
  std::vector<std::weak_ptr<Run>> tried;
  std::shared_ptr<Run> next;
  const auto is_going = [](const std::weak_ptr<Run>& run) { return run.expired() || run.lock()->stop.is_set(); };
  const auto find_next = [&] {
    std::erase_if(holders, is_going);
    std::erase_if(tried, is_going);
    if (holders.size() == spares_wanted || state_.verdict) return false;
    for (const RoleSpec& role : plan().roles) {
      // Beside an image's own entrypoint, an agent is started only for a task or a file.
      const int count = role.main.args && role.main.command.empty() ? 0 : std::min(role.replicas, candidates_of_a_role);
      for (int index = 0; index < count; ++index) {
        next = run_of({role.name, index});
        const auto is_next = [&](const std::weak_ptr<Run>& run) { return run.lock() == next; };
        if (next && std::none_of(tried.begin(), tried.end(), is_next) && agent_of(next->id)) return true;
      }
    }
    next.reset();
    return false;
  };
  while (true) {
    co_await changed_.until(find_next);
    const std::shared_ptr<Run> run = std::exchange(next, nullptr);
    tried.push_back(run);
    try {
      if (co_await run_until(courier_.send(agent_of(run->id), package, remote), run->stop.wait()))
        holders.push_back(run);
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
