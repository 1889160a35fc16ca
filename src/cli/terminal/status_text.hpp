#pragma once

// A status's fields as tables show them.

#include <fmt/core.h>

#include "status/job_status.hpp"

namespace muster::cli {

inline std::string age_of(std::optional<WallTime> time) {
  const WallTime now = std::chrono::system_clock::now();
  return format_duration(std::chrono::floor<std::chrono::seconds>(now - std::min(now, time.value_or(now))));
}

inline std::string ready_of(const JobStatus& status) {
  return status.ended ? "-" : fmt::format("{}/{}", status.ready, status.replicas);
}

}  // namespace muster::cli
