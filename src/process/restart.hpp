#pragma once

#include <optional>

#include "process/process.hpp"

namespace muster {

/// Decides, for one program or one group, whether it runs again and when.
class RestartCounter {
 public:
  explicit RestartCounter(const Restart& policy);

  /// The delay before the next run, or nothing if `exit` is final.
  std::optional<Duration> after(const Exit& exit) { return after(exit, policy_); }
  /// For a group whose members' policies differ.
  std::optional<Duration> after(const Exit& exit, const Restart& policy);
  /// Restarts that count against the limit. Replacements after a disruption do not.
  [[nodiscard]] int used() const noexcept { return used_; }

 private:
  Restart policy_;
  Backoff backoff_;
  int used_ = 0;
};

}  // namespace muster
