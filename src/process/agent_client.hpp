#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "agent/protocol/link.hpp"
#include "process/process.hpp"

namespace muster {

/// muster's end of the link to one agent. Requests wait while there is no connection, and go on over the next one.
/// Once the agent is lost, commands give that as their exit, and all else throws `CausedError`. It must outlive the
/// channels and streams that it gives out.
class AgentClient : public Launcher {
 public:
  /// Whether more of a program's output has been passed on since that was last confirmed.
  struct Progress {
    bool has_advanced = false;
    Notifier changed;
  };

  /// All three are as `agent::Hello` has them.
  explicit AgentClient(std::int64_t epoch = 0, std::string identity = "", std::string state_key = "");

  /// Serves the link over one connection, until that fails or falls silent. It always throws `Error` in the end.
  Task<> attend(agent::Wire& wire);
  /// Says that no connection will come any more.
  void lose(Exit why);

  Task<Exit> run(Command command, ProcessIo io) override;
  /// Runs the role's own program, with those of its words and variables that differ from the container's. It gives
  /// nothing if the agent is lost first. Cancellation is as for `run`.
  Task<std::optional<agent::Ending>> run_role(Command changes, ProcessIo io);
  /// Has the process that comes to `socket` become `command`, and returns at the end of its output. `listening` is
  /// called once that process may come. Cancellation waits for a process that has come.
  Task<Exit> run_rank(std::string socket, Command command, ProcessIo io, std::function<void()> listening);

  /// `host` is an IP address, or empty for the agent's own loopback.
  Task<std::unique_ptr<ByteStream>> connect(std::string host, int port);
  /// Gives `answer` each connection to a Unix socket beside the agent, until cancelled. Each has a name, which
  /// stays the same for the next coordinator.
  Task<> listen(std::string path, std::function<void(std::string name, std::unique_ptr<ByteStream>)> answer);
  Task<bool> listens_on(int port);
  Task<agent::Inspection> inspect(agent::Inspect wanted);
  /// Has it end what it still runs, waits for all that it has to say, and then lets it exit.
  Task<> dismiss();
  /// Opens a channel with a request, once the agent has been reached.
  Task<std::unique_ptr<agent::Channel>> ask(agent::Kind kind, std::string body,
                                            std::uint32_t window = agent::small_window);

  /// Waits until it has answered for the first time.
  Task<> reached();
  [[nodiscard]] bool was_reached() const noexcept { return hello_.resumes; }
  [[nodiscard]] bool is_connected() const noexcept { return connected_; }
  [[nodiscard]] bool is_dismissed() const noexcept { return dismissed_; }
  [[nodiscard]] const std::optional<Exit>& loss() const noexcept { return loss_; }
  [[nodiscard]] const agent::Welcome& welcome() const noexcept { return welcome_; }

  /// Its pod's IP address, where other agents can fetch files from it. Whoever knows that sets it.
  std::string address;
  /// It is notified when a connection begins or ends, and when the agent is dismissed or lost.
  Notifier changed;

 private:
  Task<> keep_alive(const agent::Wire& wire);
  Task<std::optional<agent::Ending>> follow(agent::Channel& channel, const ProcessIo& io, std::string name,
                                            Progress& progress);
  /// `rank_socket` and `listening` are for `Kind::rank`.
  Task<std::optional<agent::Ending>> supervise(agent::Kind kind, Command command, ProcessIo io,
                                               std::string rank_socket = "", std::function<void()> listening = {});
  Task<> stop(agent::Channel& channel, const ProcessIo& io);
  [[nodiscard]] Exit exit_of(const std::optional<agent::Ending>& ending, const Command& command) const;

  agent::Link link_{agent::Link::Side::client};
  agent::Hello hello_;
  agent::Welcome welcome_;
  bool connected_ = false;
  bool dismissed_ = false;
  std::optional<Exit> loss_;
};

}  // namespace muster
