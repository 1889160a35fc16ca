#include "process/restart.hpp"

#include <algorithm>

namespace muster {
using namespace std::chrono_literals;

RestartCounter::RestartCounter(const Restart& policy)
    : policy_(policy), backoff_(policy.backoff, std::max<Duration>(policy.backoff, 30s)) {}

std::optional<Duration> RestartCounter::after(const Exit& exit) {
  if (exit.kind == Exit::Kind::again) return 0s;
  if (policy_.when == Restart::When::never || exit.kind == Exit::Kind::unavailable) return std::nullopt;
  if (exit.kind == Exit::Kind::disrupted) return policy_.backoff;
  if ((exit.ok() && policy_.when != Restart::When::always) || used_ >= policy_.limit) return std::nullopt;
  ++used_;
  return backoff_.next();
}

}  // namespace muster
