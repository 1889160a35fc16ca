#pragma once

#include <list>

#include "kube/agent_exec.hpp"

namespace muster {

/// The ways to one agent.
struct AgentAddress {
  kube::AgentExec exec;
  /// Where it listens on the pod network. The port is 0 if it does not.
  std::string host;
  int port = 0;
  std::string identity;
  /// It is about to exit in any case, so it relays only if no other can.
  bool is_short_lived = false;
};

/// Keeps a session's agents connected, with few connections to the API server. A coordinator in a pod connects to them
/// directly. Any other reaches the first by exec, and the rest through that one, the relay. Where the pod network does
/// not let it through, each gets an exec of its own. A link is sealed from end to end, so a relay cannot read it.
class Routes {
 public:
  /// `secret_key` must outlive it, and may change until the first agent is reached.
  Routes(kube::Client& client, const std::string& secret_key, kube::Notice notice);

  /// Connects again and again, until it is cancelled or the agent is lost. `trouble` hears why an attempt has failed.
  Task<> keep_connected(std::shared_ptr<AgentClient> agent, AgentAddress address, std::function<void(Cause)> trouble);
  /// Gives those for whom an agent relays time to finish, before that agent ends. It gives up when none has for
  /// `patience`, and a little more for each of them.
  Task<> wind_down(const AgentClient& agent, Duration patience);

  [[nodiscard]] bool has_many_riders(const AgentClient& agent) const;
  [[nodiscard]] std::string public_key() const;

 private:
  /// An agent that is connected by exec. It is a relay for as long as that one connection lasts.
  struct Relay {
    std::shared_ptr<AgentClient> agent;
    bool is_last_choice = false;
    int riders = 0;
    Latch ended;
  };
  struct Attempt {
    std::shared_ptr<AgentClient> agent;
    const AgentAddress& address;
    bool has_connected = false;
    bool has_used_network = false;
    bool relay_has_ended = false;
  };

  Task<Exit> connect_once(Attempt& attempt);
  Task<> over_network(Attempt& attempt, std::shared_ptr<Relay> relay);
  Task<Exit> over_exec(Attempt& attempt, std::function<void()> connected);
  Task<> attend(Attempt& attempt, agent::Wire& wire, std::function<void()> connected);
  /// It is null if the agent is no relay.
  [[nodiscard]] std::shared_ptr<Relay> relay_of(const AgentClient& agent) const;
  [[nodiscard]] std::shared_ptr<Relay> best_relay() const;
  /// Gives a relay, or nothing if the caller is to become one.
  Task<std::shared_ptr<Relay>> await_relay();
  [[nodiscard]] bool shuns_network() const { return now() < shunned_until_; }

  kube::Client& client_;
  kube::Notice notice_;
  const std::string& secret_key_;
  bool is_in_cluster_;
  std::list<std::shared_ptr<Relay>> relays_;
  /// How many are trying to become a relay, and when the last of them began.
  int pioneers_ = 0;
  TimePoint last_pioneer_;
  /// How many agents in a row were reached by exec after the pod network had failed.
  int detours_ = 0;
  TimePoint shunned_until_;
  bool exec_has_worked_ = false;
  bool has_told_of_detours_ = false;
  bool has_told_of_outage_ = false;
  Notifier changed_;
};

}  // namespace muster
