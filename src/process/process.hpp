#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "muster/log.hpp"
#include "muster/plan.hpp"
#include "muster/runtime.hpp"

namespace muster {

using Environment = std::map<std::string, std::string>;

struct Command {
  std::vector<std::string> argv;
  /// Added to the environment of the place where it runs.
  Environment env;
  std::string workdir;
  Stop stop;
  /// Names the runs of one task: whatever an earlier run left, after its connection was lost, is killed first.
  std::string tag;
};

/// How a program ended.
struct Exit {
  enum class Kind : std::uint8_t {
    exited,
    killed,       ///< By a signal.
    not_run,      ///< The program was not found (127) or could not be executed (126).
    unavailable,  ///< Its place could not be had, such as for an image that does not exist. Trying again is no use.
    disrupted,    ///< Its place was taken away, through no fault of the program.
    again,        ///< It was not started, and a second try will be made in another way, whatever the restart policy.
    unknown,      ///< Contact was lost. It may have done anything, and may still run.
  };

  static Exit exited(int code);
  static Exit killed(int signal);
  static Exit not_run(const std::string& program, int error_number);
  /// For the kinds where the program gave no status, which is then 125.
  static Exit without_status(Kind kind, std::string reason, std::string hint = "");

  [[nodiscard]] bool ok() const noexcept { return status == 0; }

  Kind kind = Kind::exited;
  /// As a shell would report it.
  int status = 0;
  /// Follows the program's name in a sentence: "exited with status 3".
  std::string reason;
  /// What to try.
  std::string hint;
};

constexpr int status_past_deadline = 124;
constexpr int status_muster_failed = 125;

using OutputHandler = std::function<Task<>(Stream, std::string_view bytes)>;

struct ProcessIo {
  /// Gets the program's output as it comes; while it waits, the program is slowed.
  /// Calls for the two streams may overlap.
  OutputHandler output;
  /// Gives the next bytes of stdin, and nothing at its end. Without it, stdin is empty.
  /// Some remote transports cannot pass on the end, so the program should know how much to read.
  std::function<Task<std::string>()> input;
  std::function<void()> started;
  /// On this machine only: give the program muster's own stdin, so that it can ask the user something.
  bool inherit_input = false;
};

/// A place where commands run: this machine, or a container.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// Returns once the program has ended, what it left running is gone, and all its output was handled.
  /// Cancellation sends the stop signal, then KILL after the grace period, and goes on handling output meanwhile.
  virtual Task<Exit> run(Command command, ProcessIo io) = 0;
};

struct Captured {
  Exit exit;
  std::string out;
  std::string err;

  /// The reason, and what the program said about it.
  [[nodiscard]] std::string complaint() const;
};

/// Runs a short command, and keeps up to 1 MiB of each of its streams.
Task<Captured> capture(Launcher& launcher, Command command, std::function<Task<std::string>()> input = {});

/// `sh -c script` with `arguments` as `$1` and on, so that they stay text.
Command shell_command(std::string_view script, const std::vector<std::string>& arguments = {});

}  // namespace muster
