#pragma once

// Reaches an agent through the stdio of a process, whether that runs here or behind an exec.

#include "process/agent_client.hpp"

namespace muster {

/// Runs the process. Cancellation ends it, or at least its stdin.
using Transport = std::function<Task<Exit>(ProcessIo)>;
using Talk = std::function<Task<>(agent::Wire&)>;

/// Runs `talk` on the process's stdin and stdout. If the process ends first, it gives how, with the start of its
/// stderr. Errors of `talk` are thrown on.
Task<std::optional<Captured>> converse(Transport transport, Talk talk);

/// The same for plain bytes. `talk` reads the end of the stream if the process has exited with status 0. If that has
/// failed, `CausedError` is thrown once `talk` has read all of its output.
Task<> converse_in_bytes(Transport transport, std::function<Task<>(ByteStream&)> talk);

/// How a command ends whose agent's process has ended in this way.
Exit loss_of(const Captured& process);

/// Makes a connection, has `talk` use it, and returns or throws `Error` at its end.
using Connector = std::function<Task<Exit>(Talk talk)>;
/// Serves a guest's one connection, and then tells the client of its loss.
Task<> attend_once(AgentClient& client, Connector connect);

/// Starts an agent on this machine, with `place` as its variables and folder.
Connector local_agent(Environment env, std::string workdir);

/// Runs `work` as a guest of the agent that `connect` reaches.
Task<> visit(Connector connect, std::function<Task<>(std::shared_ptr<AgentClient>)> work);

}  // namespace muster
