#pragma once

#include <array>
#include <optional>

#include "process/guard/protocol.hpp"
#include "process/process.hpp"
#include "runtime/stream.hpp"

namespace muster {

/// muster's handle to one guard process. Destroying it makes the guard kill the program and all its descendants.
class Guard {
 public:
  /// Starts the guard, which starts the command with `stdio` as its standard descriptors. Throws `Error`.
  Guard(const Command& command, std::array<Fd, 3> stdio);

  /// Waits for the guard's next report. Returns nothing once the guard has exited, which means that every descendant
  /// has exited too. A cancelled wait loses no report.
  Task<std::optional<guard::Report>> next_report();
  /// Signals the program and all its descendants.
  void signal(int number) const noexcept;

 private:
  std::optional<AsyncFd> control_;
  std::optional<AsyncFd> pidfd_;
};

}  // namespace muster
