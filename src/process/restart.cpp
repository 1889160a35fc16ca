#include "process/restart.hpp"

#include <algorithm>

namespace muster {
using namespace std::chrono_literals;

RestartCounter::RestartCounter(const Restart& policy)
    : policy_(policy), backoff_(policy.backoff, std::max<Duration>(policy.backoff, 30s)) {}

std::optional<Duration> RestartCounter::after(const Exit& exit, const Restart& policy) {
  if (exit.kind == Exit::Kind::again) return 0s;
  if (policy.when == Restart::When::never || exit.kind == Exit::Kind::unavailable) return std::nullopt;
  if (exit.kind == Exit::Kind::disrupted) return policy.backoff;
  if ((exit.ok() && policy.when != Restart::When::always) || used_ >= policy.limit) return std::nullopt;
  if (policy.when == Restart::When::on_signal && exit.status < 128) return std::nullopt;
  ++used_;
  return backoff_.next();
}

}  // namespace muster
