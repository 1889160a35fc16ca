#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "muster/log.hpp"
#include "muster/plan.hpp"
#include "muster/runtime.hpp"
#include "runtime/text.hpp"
#include "status/exit.hpp"

namespace muster {

namespace agent {
struct Ending;
struct Message;
struct Offsets;
struct Program;
}  // namespace agent

using Environment = std::map<std::string, std::string>;

struct Command {
  std::vector<std::string> argv;
  /// Added to the environment of the place where it runs.
  Environment env;
  std::string workdir;
  Stop stop;
  /// It counts as running for as long as any of its descendants does, as a daemon that detaches needs.
  bool awaits_descendants = false;
  /// For a member's program: `MEMBER#RUN`, which no other program of the session has.
  std::string name;
  /// It is followed if an earlier coordinator has started it, and otherwise counts as stopped.
  bool is_only_adopted = false;
};

/// Where a piece of output comes from.
struct Origin {
  /// For output that has only just been written.
  Origin(Stream from) : stream(from) {}
  Origin(Stream from, WallTime written) : stream(from), time(written) {}

  Stream stream;
  WallTime time = std::chrono::system_clock::now();
  /// For a program with a bookmark: the offset of the end of these bytes. Otherwise it is 0.
  std::int64_t end = 0;
};

using OutputHandler = std::function<Task<>(Origin, std::string_view bytes)>;

/// How far a program's output has been saved. A program that has one outlives its coordinator, if an agent runs it.
class Bookmark {
 public:
  virtual ~Bookmark() = default;

  /// Gives the offsets from which the output is wanted. What lies before `confirmed` can no longer be had.
  virtual agent::Offsets resume(const std::string& program, agent::Offsets confirmed, Duration silent) = 0;
  /// Waits until what it has been given is on disk, and says how far that reaches.
  virtual Task<agent::Offsets> secure(bool has_ended) = 0;
};

struct ProcessIo {
  /// Gets the program's output as it comes; while it waits, the program is slowed.
  /// Calls for the two streams may overlap.
  OutputHandler output;
  /// Gives the next bytes of stdin, and nothing at its end. Without it, stdin is empty.
  std::function<Task<std::string>()> input;
  std::function<void()> started;
  /// On this machine only: give the program muster's own stdin, so that it can ask the user something.
  bool inherit_input = false;
  Bookmark* bookmark = nullptr;
  /// Hears the agent's `terminating` and `memory_low`.
  std::function<void(const agent::Message&)> warned;
  /// Hears how many bytes of memory the program has used at most, also if it was stopped.
  std::function<void(std::uint64_t)> measured;
};

/// A place where commands run: this machine, or a container.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// Returns once the program has ended, what it left running is gone, and all its output was handled.
  /// Cancellation sends the stop signal, then KILL after the grace period, and goes on handling output meanwhile.
  virtual Task<Exit> run(Command command, ProcessIo io) = 0;
};

/// A command, and its end, as the agent's protocol has them. `program` is the command's first word.
agent::Program to_program(Command command);
Exit to_exit(const agent::Ending& ending, const std::string& program, const std::string& workdir);

struct Captured {
  Exit exit;
  std::string out;
  std::string err;

  /// The start of what the program has printed on stderr, or else on stdout.
  [[nodiscard]] std::string said() const;
  /// How it has ended, with what the program said about that.
  [[nodiscard]] std::string complaint() const;
};

/// Runs a short command, and keeps up to 1 MiB of each of its streams.
Task<Captured> capture(Launcher& launcher, Command command, std::function<Task<std::string>()> input = {});

/// `sh -c script` with `arguments` as `$1` and on, so that they stay text.
Command shell_command(std::string_view script, const std::vector<std::string>& arguments = {});

}  // namespace muster
