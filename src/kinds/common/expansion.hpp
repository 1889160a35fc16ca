#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "muster/value.hpp"

namespace muster {

/// Reads a container's command or variable as the kubelet would: `$(NAME)` is a variable, and `$$` is `$`.
struct Expansion {
  /// Unknown names are left to the kubelet, which may have them from `envFrom`. Otherwise they stay as typed.
  bool in_pod = false;
  std::map<std::string, Value> variables;
  /// These absolute paths are replaced wherever they stand alone or begin a longer path.
  std::map<std::string, Value> paths;
  /// These names in DNS give way to the loopback address, also with the namespace's domain behind them. One without a
  /// dot could be any word, so it does that only before a domain or a port.
  const std::set<std::string>* hosts = nullptr;
  std::string namespace_name;

  [[nodiscard]] Value of(std::string_view text) const;
};

}  // namespace muster
