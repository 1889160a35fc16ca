#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kube/exec.hpp"
#include "logs/format.hpp"

namespace muster {

/// There is no such job or replica.
class NotFound : public Error {
 public:
  using Error::Error;
};

struct LogQuery {
  bool follow = false;
  /// For each source.
  std::optional<std::int64_t> tail;
  std::optional<WallTime> since;
  LogFilter filter;
  /// Hears each new status of standing objects that are followed.
  std::function<void(const JsonObject&)> progress;
};

/// What a session ends with when `remove` has asked its coordinator.
constexpr const char* deleted_reason = "stopped by muster delete";

using LogHandler = std::function<Task<>(const LogLines&)>;

/// A way into one running replica. It must not outlive the `Jobs` that made it.
class ReplicaAccess : public Launcher {
 public:
  /// `port` is a name from the role's `ports`, or a number as the session file has it.
  virtual Task<std::unique_ptr<ByteStream>> connect(std::string port) = 0;
  /// A local program that, run in muster's place, gives a user the command with muster's own stdin and terminal.
  [[nodiscard]] virtual std::optional<Command> stand_in(std::vector<std::string> argv, bool input,
                                                        bool terminal) const = 0;
  /// Runs a user's command without a shell around it, where there is no stand-in.
  virtual Task<Exit> run_bare(std::vector<std::string> argv, ProcessIo io,
                              std::function<Task<kube::TerminalSize>()> terminal) = 0;

  /// Throws `InputError` if `port` is neither.
  [[nodiscard]] int port_number(const std::string& port) const {
    const std::int64_t number = Field(ports)[port].integer(parse_integer(port).value_or(0));
    if (number < 1 || number > 65535) throw InputError(name + " has no port \"" + port + "\"");
    return static_cast<int>(number);
  }

  std::string name;
  /// Real numbers, by name and by declared number.
  Json ports;
};

using Replicas = std::vector<std::unique_ptr<ReplicaAccess>>;

/// Views of the jobs in one place. docs/jobs.md lists a status's fields.
class Jobs {
 public:
  virtual ~Jobs() = default;

  virtual Task<JsonArray> list(bool with_ended) = 0;
  virtual Task<Json> get(std::string name) = 0;
  /// Returns once all of it is gone.
  virtual Task<> remove(std::string name) = 0;
  /// Removes a finished job that `list` has shown, and never a later one of its name.
  virtual Task<> discard(Json status) = 0;
  /// Calls `changed` whenever `list` may give something new, until cancelled.
  virtual Task<> watch(std::function<void()> changed) = 0;
  virtual Task<> logs(std::string name, LogQuery query, LogHandler handle) = 0;
  /// As `Session::scale`.
  virtual Task<> scale(std::string name, std::string role, int replicas) = 0;
  /// At least one. `which` is a replica or a role; empty means all.
  virtual Task<Replicas> replicas(std::string name, std::string which) = 0;
};

}  // namespace muster
