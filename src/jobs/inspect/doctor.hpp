#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kube/client.hpp"
#include "plan/queue.hpp"

namespace muster {

struct Finding {
  enum class Level : std::uint8_t { ok, note, problem };
  Level level;
  std::string subject;
  std::string text;
  /// It is about rights that the account lacks.
  bool lacks_rights = false;
};

/// Checks the cluster, the account's rights in the client's namespace, its queues and mesh, and which operators'
/// kinds are served. It changes nothing.
Task<std::vector<Finding>> examine(kube::Client& client);

/// The rules of the smallest Role, without those for the `needless` resources.
JsonArray session_rules(const std::vector<std::string>& needless);
/// The rules that help with a queue of that system, as far as this account has them itself and so may pass them on.
Task<JsonArray> granted_queue_rules(kube::Client& client, Queue::System system);
/// The rights that this account lacks for a queue of that system.
Task<std::vector<Finding>> examine_queue_rights(kube::Client& client, Queue::System system);
/// The smallest Role with which all of muster works, as YAML.
std::string smallest_role(const std::string& namespace_name);

}  // namespace muster
