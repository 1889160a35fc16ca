#include "process/restart.hpp"

#include <algorithm>

namespace muster {
using namespace std::chrono_literals;

bool is_among(const Exit& exit, const std::vector<int>& statuses) {
  return exit.kind <= Exit::Kind::not_run && std::count(statuses.begin(), statuses.end(), exit.status) > 0;
}

std::optional<Duration> RestartCounter::after(const Exit& exit) {
  if (exit.kind == Exit::Kind::again) return 0s;
  if (policy_.when == Restart::When::never || exit.kind == Exit::Kind::unavailable) return std::nullopt;
  if (exit.kind == Exit::Kind::disrupted && !policy_.counts_disruptions) return policy_.backoff;
  if (is_among(exit, policy_.final_statuses) || is_among(exit, policy_.fatal_statuses)) return std::nullopt;
  if (is_among(exit, policy_.free_statuses)) return policy_.backoff;
  if ((exit.ok() && policy_.when != Restart::When::always) || used_ >= policy_.limit) return std::nullopt;
  if (policy_.when == Restart::When::on_signal && exit.status < 128) return std::nullopt;
  const Duration longest = std::max<Duration>(policy_.backoff, 30s);
  Duration delay = policy_.backoff;
  for (int doubled = 0; doubled < used_ && delay > 0s && delay < longest; ++doubled) delay *= 2;
  ++used_;
  return std::min(delay, longest);
}

}  // namespace muster
