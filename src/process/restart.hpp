#pragma once

#include <optional>

#include "process/process.hpp"

namespace muster {

/// Whether the program has ended with one of these statuses of its own.
bool is_among(const Exit& exit, const std::vector<int>& statuses);

/// Decides, for one program or one group, whether it runs again and when.
class RestartCounter {
 public:
  /// `used` restarts have already counted against the limit.
  explicit RestartCounter(Restart policy, int used = 0) : policy_(std::move(policy)), used_(used) {}

  /// The delay before the next run, or nothing if `exit` is final.
  std::optional<Duration> after(const Exit& exit);
  /// Restarts that count against the limit. Replacements after a disruption do not.
  [[nodiscard]] int used() const noexcept { return used_; }

 private:
  Restart policy_;
  int used_;
};

}  // namespace muster
