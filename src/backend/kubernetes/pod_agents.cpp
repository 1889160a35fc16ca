#include "backend/kubernetes/pod_agents.hpp"

#include "runtime/at_exit.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// The watch may tell of a container's end while its last lines are still on their way.
constexpr Duration last_words_limit = 2s;

}  // namespace

std::shared_ptr<AgentClient> PodAgents::find(const std::string& container) const {
  const auto found =
      std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& each) { return each.container == container; });
  return found == entries_.rend() ? nullptr : found->agent;
}

std::shared_ptr<AgentClient> PodAgents::in(const std::string& container) {
  std::shared_ptr<AgentClient> agent = find(container);
  // One that runs beside a program can be killed alone, and is then started again.
  if (agent && !(agent->loss() && !shape.has_resident_in(container, main_) && running_.contains(container)))
    return agent;
  agent = std::make_shared<AgentClient>(pods_.anchor.epoch(), address_of(container).identity, pods_.anchor.state_key());
  if (!loss_.empty()) agent->lose(Exit::outcome_unknown(loss_));
  if (setup.way.arrival == AgentWay::Arrival::none)
    agent->lose(Exit::without_status(Exit::Kind::unavailable, {Code::no_agent}));
  entries_.push_back({container, agent});
  changed_.notify();
  return agent;
}

void PodAgents::observe(const kube::Pod& pod, std::string loss) {
  if (!pod.ip.empty()) address_ = pod.ip;
  if (loss_.empty()) loss_ = std::move(loss);
  running_.clear();
  for (const kube::PodContainer& container : pod.containers) {
    if (container.running) running_.insert(container.name);
    if (container.terminated) ended_.insert(container.name);
  }
  changed_.notify();
}

AgentAddress PodAgents::address_of(const std::string& container) const {
  const bool is_resident = shape.has_resident_in(container, main_);
  const bool pushes = setup.way.arrival == AgentWay::Arrival::pushed;
  return {.exec = {.container = {pods_.owner.namespace_name, pod_name_, container},
                   .path = agent_path,
                   .arguments = {is_resident ? "connect" : "start", agent_socket(container)},
                   .pushes = pushes,
                   .via_kubectl = pods_.options.exec_via_kubectl},
          .host = address_,
          // An agent that has to be pushed in is not there before its own exec.
          .port = is_resident && !pushes ? shape.port_of(container) : 0,
          .identity = is_resident ? agent_identity(setup.token, container) : "",
          .is_short_lived = container == hold_container};
}

Task<> PodAgents::serve(Entry entry) {
  AgentClient& agent = *entry.agent;
  const auto is_over = [&] { return !loss_.empty() || ended_.contains(entry.container); };
  const auto until_over = [&]() -> Task<> {
    co_await changed_.until(is_over);
    co_await with_timeout(last_words_limit, agent.changed.until([&] { return !agent.is_connected(); }));
  };
  co_await changed_.until([&] { return is_over() || (running_.contains(entry.container) && !address_.empty()); });
  agent.address = address_;
  if (!is_over())
    co_await race(pods_.routes.keep_connected(entry.agent, address_of(entry.container), trouble_), until_over());
  agent.lose(Exit::outcome_unknown(loss_.empty() ? "its container has ended" : loss_));
}

void PodAgents::lose_all() {
  if (loss_.empty()) loss_ = pods_.out_of_touch.is_set() ? "the session has been lost" : "its pod was removed";
  for (const Entry& entry : entries_) entry.agent->lose(Exit::outcome_unknown(loss_));
}

Task<> PodAgents::keep() {
  const AtExit at_the_end([this] { lose_all(); });
  const auto serve_all = [this](Scope& scope) -> Task<> {
    for (std::size_t served = 0;; ++served) {
      co_await changed_.until([&] { return served < entries_.size(); });
      scope.spawn(serve(entries_[served]));
    }
  };
  co_await race(with_scope(serve_all), pods_.out_of_touch.wait());
}

}  // namespace muster
