#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>

#include "agent/child/guard_protocol.hpp"
#include "agent/protocol/messages.hpp"
#include "runtime/stream.hpp"

namespace muster::agent {

/// The handle to one guard: the agent's executable, in the form in which it is the parent of a single program.
/// Destroying the handle makes the guard kill the program and all its descendants.
class Guard {
 public:
  /// Starts a guard in a POSIX session of its own, with all signals blocked, and with these as its descriptors 0 to 4.
  using Spawn = std::function<pid_t(const std::array<Fd, 5>&)>;

  /// The guard starts the program with `stdio` as its standard descriptors. Throws `Error`.
  Guard(const Program& program, std::array<Fd, 3> stdio, const Spawn& spawn);

  /// Waits for the guard's next report. Returns nothing once the guard has exited, which means that every descendant
  /// has exited too. A cancelled wait loses no report.
  Task<std::optional<guard::Report>> next_report();
  /// Signals the program and all its descendants.
  void signal(int number) const noexcept;
  void signal_program(int number) const noexcept { signal(-number); }
  [[nodiscard]] pid_t pid() const noexcept { return pid_; }

 private:
  pid_t pid_ = 0;
  std::optional<AsyncFd> control_;
  std::optional<AsyncFd> pidfd_;
};

/// A file in memory, whose descriptor is above those that a guard gets.
Fd memory_file(std::string_view content, bool executable);

}  // namespace muster::agent
