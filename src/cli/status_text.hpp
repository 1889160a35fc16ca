#pragma once

// A status's fields as tables show them.

#include <fmt/core.h>

#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster::cli {

inline std::string age_of(Field time) {
  const WallTime now = std::chrono::system_clock::now();
  return format_duration(
      std::chrono::floor<std::chrono::seconds>(now - std::min(now, parse_time(time.text()).value_or(now))));
}

inline std::string duration_of(Field status) {
  return format_duration(std::chrono::seconds(status["duration"].integer()));
}

inline std::string ready_of(Field status) {
  return status["ended"].exists() ? "-" : fmt::format("{}/{}", status["ready"].integer(), status["replicas"].integer());
}

inline std::string type_of(Field status) {
  const std::string type = status["type"].text();
  return type == "session" || type == "notebook" ? type : fmt::format("{} (via {})", type, status["via"].text());
}

}  // namespace muster::cli
