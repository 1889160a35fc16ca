#pragma once

#include <map>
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

  [[nodiscard]] Value of(std::string_view text) const;
};

}  // namespace muster
