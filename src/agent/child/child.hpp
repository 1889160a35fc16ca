#pragma once

#include <functional>
#include <optional>

#include "agent/child/guard.hpp"
#include "muster/runtime.hpp"

namespace muster::agent {

struct ChildIo {
  /// While it waits, the program is slowed. Calls for the two streams may overlap.
  std::function<Task<>(Stream, std::string_view bytes)> output;
  /// Gives the next bytes of stdin, and nothing at its end. Without it, stdin is empty.
  std::function<Task<std::string>()> input;
  std::function<void()> started;
  /// The program gets this process's own stdin.
  bool inherit_input = false;
  /// The stop signal goes to the program alone, as a container's does, and not to its descendants too.
  bool signals_only_program = false;
};

/// One program under a guard, so that none of its descendants outlives it or this process.
class Child {
 public:
  /// Starts it, or throws `Error`.
  Child(Program program, ChildIo io, const Guard::Spawn& spawn);

  /// Returns once the program has ended, what it left running is gone, and all its output was handled. Cancellation
  /// sends the stop signal, then KILL after the grace period, and goes on handling output meanwhile.
  Task<> run();
  void kill() const noexcept { guard_.signal(SIGKILL); }
  [[nodiscard]] pid_t guard() const noexcept { return guard_.pid(); }
  [[nodiscard]] Ending ending() const noexcept { return ending_; }
  [[nodiscard]] bool has_ended() const noexcept { return exited_.is_set(); }

 private:
  Task<> attend();
  Task<> follow_reports();
  Task<> sweep_leftovers();
  Task<> pump(AsyncFd& pipe, Stream stream);
  Task<> feed();
  Task<> stop();
  Task<> kill_and_join();

  Program program_;
  ChildIo io_;
  std::optional<AsyncFd> in_;
  std::optional<AsyncFd> out_;
  std::optional<AsyncFd> err_;
  Guard guard_;
  Ending ending_;
  pid_t group_ = 0;
  bool all_were_signalled_ = false;
  Latch exited_;
  Latch gone_;
};

/// Makes a pipe, keeps its reading end in `ours`, and returns the other.
Fd open_output(std::optional<AsyncFd>& ours);

}  // namespace muster::agent
