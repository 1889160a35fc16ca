#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kube/client.hpp"

namespace muster {

struct Finding {
  enum class Level : std::uint8_t { ok, note, problem };
  Level level;
  std::string subject;
  std::string text;
  /// It is about rights that the account lacks.
  bool lacks_rights = false;
};

/// Checks the cluster, the account's rights in the client's namespace, and which operators' kinds are served.
/// It changes nothing.
Task<std::vector<Finding>> examine(kube::Client& client);

/// The rules of the smallest Role, without those for the `needless` resources.
JsonArray session_rules(const std::vector<std::string>& needless);
/// The smallest Role with which all of muster works, as YAML.
std::string smallest_role(const std::string& namespace_name);

}  // namespace muster
