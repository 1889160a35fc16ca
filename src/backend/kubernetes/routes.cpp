#include "backend/kubernetes/routes.hpp"

#include <fmt/core.h>

#include <climits>

#include "agent/protocol/handshake.hpp"
#include "runtime/at_exit.hpp"
#include "runtime/socket.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr int riders_wanted = 256;
constexpr std::size_t relays_wanted = 4;
/// An attempt that has not connected by then is begun anew. It allows for pushing the agent over a slow line.
constexpr Duration attempt_limit = 60s;
constexpr Duration handshake_limit = 15s;
constexpr Duration time_for_a_rider = 4ms;
constexpr Duration outage_worth_telling = 15s;

/// Whether an answer to the upgrade comes from a rule or from a gateway without WebSockets, and not from a bad moment.
bool is_refusal(const Exit& exit) {
  const std::int64_t status = exit.cause.number;
  return exit.cause.code == Code::exec_refused && status != 401 && status != 404 && status != 429 &&
         (status < 500 || status == 501);
}

}  // namespace

Routes::Routes(kube::Client& client, const std::string& secret_key, kube::Notice notice)
    : client_(client),
      notice_(std::move(notice)),
      secret_key_(secret_key),
      is_in_cluster_(client.config().server.host == environment_value("KUBERNETES_SERVICE_HOST")) {}

std::string Routes::public_key() const { return agent::public_key_of(secret_key_); }

Task<> Routes::keep_connected(std::shared_ptr<AgentClient> agent, AgentAddress address,
                              std::function<void(Cause)> trouble) {
  Backoff backoff(50ms, 2s, 0.5);
  TimePoint last_contact = now();
  for (int refusals = 0; !agent->loss();) {
    Attempt attempt{agent, address};
    const TimePoint began = now();
    const Exit end = co_await connect_once(attempt);
    trace(fmt::format("the connection to the agent of {} has ended: {}", address.exec.container.pod, end.reason()));
    if (attempt.has_connected) last_contact = now();
    if (attempt.has_connected && now() - began > 1s) backoff.reset();
    // A server that has just restarted refuses everyone for a moment.
    refusals = is_refusal(end) && !exec_has_worked_ ? refusals + 1 : 0;
    if (!agent->was_reached()) {
      if (end.kind == Exit::Kind::not_run && !address.exec.pushes && address.identity.empty()) {
        notice_(fmt::format(
            "the agent is pushed into {} through the image's sh, because the one from its ConfigMap cannot start: {}",
            address.exec.container.pod, end.cause.message));
        address.exec.pushes = true;
        address.exec.path = "/muster-run/agent";
        continue;
      }
      if (refusals >= 3 || (end.kind == Exit::Kind::unavailable && end.cause.code != Code::exec_refused))
        co_return agent->lose({Exit::Kind::unavailable, end.status, end.cause});
      trouble({.code = Code::reaching_agent, .message = end.cause.message});
    } else if (now() - last_contact > outage_worth_telling && !agent->is_dismissed() && !end.cause.message.empty() &&
               !std::exchange(has_told_of_outage_, true)) {
      notice_(fmt::format("cannot reach the agent of {}: {}; its programs run on, and it keeps their lines",
                          address.exec.container.pod, end.cause.message));
    }
    // An agent that was dismissed has most likely exited, which its pod's status is about to show. Over the pod network
    // that is all but certain, and thousands that were asked again would flood the API server.
    const Duration benefit_of_doubt = attempt.has_used_network ? 5min : 3s;
    co_await sleep_for(agent->is_dismissed() && !attempt.relay_has_ended ? benefit_of_doubt : backoff.next());
  }
}

std::shared_ptr<Routes::Relay> Routes::best_relay() const {
  const auto rank = [](const Relay& relay) { return std::pair(relay.is_last_choice, relay.riders); };
  std::shared_ptr<Relay> best;
  for (const std::shared_ptr<Relay>& relay : relays_) {
    if (!relay->agent->is_dismissed() && (!best || rank(*relay) < rank(*best))) best = relay;
  }
  return best;
}

Task<std::shared_ptr<Routes::Relay>> Routes::await_relay() {
  while (!shuns_network()) {
    if (std::shared_ptr<Relay> relay = best_relay()) {
      const bool wants_more = relay->riders >= riders_wanted && relays_.size() < relays_wanted && pioneers_ == 0;
      co_return wants_more ? nullptr : relay;
    }
    // The node of one pioneer may not serve exec, so others follow in time.
    const TimePoint turn = last_pioneer_ + pioneers_ * 2s;
    if (pioneers_ == 0 || now() >= turn) break;
    co_await with_deadline(turn, changed_.wait());
  }
  co_return nullptr;
}

Task<Exit> Routes::connect_once(Attempt& attempt) {
  try {
    if (attempt.address.port == 0 || shuns_network()) co_return co_await over_exec(attempt, [] {});
    const std::shared_ptr<Relay> relay = is_in_cluster_ ? nullptr : co_await await_relay();
    if (!relay && !is_in_cluster_) {
      const bool is_first = !best_relay() && !shuns_network();
      bool is_pioneer = true;
      const auto retire = [&] {
        pioneers_ -= std::exchange(is_pioneer, false) ? 1 : 0;
        changed_.notify();
      };
      ++pioneers_;
      last_pioneer_ = now();
      const AtExit at_the_latest(retire);
      const auto is_needless = [&] { return is_first && is_pioneer && !attempt.has_connected && best_relay(); };
      const std::optional<Exit> end = co_await run_until(over_exec(attempt, retire), changed_.until(is_needless));
      co_return end.value_or(Exit::outcome_unknown(""));
    }
    std::string problem;
    try {
      co_await over_network(attempt, relay);
    } catch (const Error& error) {
      problem = error.what();
    }
    attempt.has_used_network = attempt.has_connected;
    attempt.relay_has_ended = relay && relay->ended.is_set();
    if (attempt.has_connected || attempt.relay_has_ended || attempt.agent->loss())
      co_return Exit::outcome_unknown(problem);
    co_return co_await over_exec(attempt, [&] {
      if (++detours_ >= 2) shunned_until_ = now() + 1min;
      if (!std::exchange(has_told_of_detours_, true))
        notice_("agents that cannot be reached over the pod network get an exec connection each: " + problem);
    });
  } catch (const Error& error) {
    co_return Exit::outcome_unknown(error.what());
  }
}

Task<> Routes::attend(Attempt& attempt, agent::Wire& wire, std::function<void()> connected) {
  AgentClient& agent = *attempt.agent;
  const auto note = [&]() -> Task<> {
    co_await agent.changed.until([&] { return agent.is_connected(); });
    attempt.has_connected = true;
    has_told_of_outage_ = false;
    connected();
  };
  co_await alongside(agent.attend(wire), note());
}

Task<> Routes::over_network(Attempt& attempt, std::shared_ptr<Relay> relay) {
  const AgentAddress& address = attempt.address;
  const auto dial = [&]() -> Task<std::unique_ptr<ByteStream>> {
    if (relay) co_return co_await relay->agent->connect(address.host, address.port);
    co_return std::make_unique<AsyncFd>(co_await connect_to_address(address.host, address.port, 2500ms));
  };
  const auto ride = [&]() -> Task<> {
    const std::optional<std::unique_ptr<ByteStream>> stream = co_await with_timeout(2 * handshake_limit, dial());
    if (!stream) throw Error("the relay does not answer");
    agent::Wire wire(**stream);
    if (!co_await with_timeout(handshake_limit, agent::introduce(wire, secret_key_, address.identity)))
      throw Error("the agent's port does not answer");
    co_await attend(attempt, wire, [this] { detours_ = 0; });
  };
  if (!relay) co_return co_await ride();
  ++relay->riders;
  const AtExit get_off([&] {
    --relay->riders;
    changed_.notify();
  });
  co_await race(ride(), relay->ended.wait());
}

Task<Exit> Routes::over_exec(Attempt& attempt, std::function<void()> connected) {
  const auto relay = std::make_shared<Relay>(attempt.agent, attempt.address.is_short_lived);
  const AtExit close([&] {
    relays_.remove(relay);
    relay->ended.set();
    changed_.notify();
  });
  const auto talk = [&](agent::Wire& wire) {
    return attend(attempt, wire, [&] {
      exec_has_worked_ = true;
      relays_.push_back(relay);
      connected();
      changed_.notify();
    });
  };
  const auto too_slow = [&]() -> Task<> {
    co_await sleep_for(attempt_limit);
    if (attempt.has_connected) co_await forever();
  };
  const std::optional<Exit> end = co_await run_until(kube::exec_agent(client_, attempt.address.exec, talk), too_slow());
  co_return end.value_or(Exit::outcome_unknown("no answer in " + format_duration(attempt_limit)));
}

std::shared_ptr<Routes::Relay> Routes::relay_of(const AgentClient& agent) const {
  const auto found =
      std::find_if(relays_.begin(), relays_.end(), [&](const auto& each) { return each->agent.get() == &agent; });
  return found == relays_.end() ? nullptr : *found;
}

bool Routes::has_many_riders(const AgentClient& agent) const {
  const std::shared_ptr<Relay> relay = relay_of(agent);
  return relay && relay->riders >= riders_wanted / 4;
}

Task<> Routes::wind_down(const AgentClient& agent, Duration patience) {
  const std::shared_ptr<Relay> relay = relay_of(agent);
  if (!relay) co_return;
  relay->is_last_choice = true;
  // If they are leaving too, they take their time in proportion. To send them elsewhere would take far longer.
  for (int before = INT_MAX; relay->riders > 0 && relay->riders < before;) {
    before = relay->riders;
    co_await with_timeout(patience + before * time_for_a_rider, changed_.until([&] { return relay->riders == 0; }));
  }
}

}  // namespace muster
