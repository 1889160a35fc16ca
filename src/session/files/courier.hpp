#pragma once

#include <list>
#include <map>

#include "process/agent_client.hpp"
#include "session/files/package.hpp"

namespace muster {

/// How many bytes of a transfer have left this machine.
struct Tally {
  std::uint64_t sent = 0;
  std::uint64_t size = 0;

  /// As in `12Mi of 190Mi`.
  [[nodiscard]] std::string text() const;
};

/// What a transfer does besides bringing files. The first three are as in `agent::Put`.
struct Errand {
  std::string name_inside;
  std::vector<std::string> removed;
  std::string pruned;
  /// If there is one, it is kept up to date. It must outlive the transfer.
  Tally* tally = nullptr;
};

/// Sends packages to agents. Each gets only the files that it lacks. The first gets them from here, and the others from
/// agents that have them already, so that they cross the API server once. Where that fails, they are sent from here.
class Courier {
 public:
  /// No file gets its name before all have been checked. Failures throw `Error`.
  Task<> send(std::shared_ptr<AgentClient> agent, Package package, std::string remote, Errand errand = {});
  /// Waits until nobody is fetching from an agent that is about to go, and sends nobody else there.
  Task<> withdraw(const AgentClient& agent);

 private:
  struct Holder {
    std::weak_ptr<AgentClient> agent;
    std::string root;
    int takers = 0;
    bool is_withdrawn = false;
  };
  /// Where one package is.
  struct Spread {
    std::list<Holder> holders;
    /// The agents that are getting it from here, and will then be holders.
    std::list<const AgentClient*> pioneers;
    /// How many fetches in a row have failed.
    int failures = 0;
  };

  Task<> put(std::shared_ptr<AgentClient> agent, Package package, std::string remote, Errand errand);
  /// Returns false if the content has to come from here.
  Task<bool> pass_on(Spread& spread, agent::Channel& channel);
  /// Gives `done`, `not_pulled` or `not_reached`.
  Task<agent::Kind> fetch_from(Holder& holder, agent::Channel& channel);

  /// By the packages' checksums.
  std::map<std::string, Spread> spreads_;
  Notifier changed_;
};

}  // namespace muster
