#pragma once

// The coordinator's side of the agent's remote shell, which stands in for ssh.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "backend/backend.hpp"

namespace muster {

/// ssh exits with this status when it cannot reach a host.
constexpr int status_unreachable = 255;

/// Runs a command on the host that the caller has named, and gives the caller's status. `caller` has its stdin, and
/// `output` if it wants that back. The command's name is that of the call, which a successor is asked once more.
using CallHandler = std::function<Task<int>(std::string host, Command command, ProcessIo caller)>;
using HostTest = std::function<bool(const std::string& host)>;
/// Answers the calls that come to `socket`, until cancelled, which stops their commands. Throws `Error` if it cannot
/// listen. A call of ssh is taken only for a host that passes `knows`.
Task<> answer_calls(std::shared_ptr<AgentClient> agent, std::string socket, CallHandler handle, HostTest knows = {});

/// By pod name.
using NamedReplicas = std::map<std::string, std::shared_ptr<Replica>>;

/// Runs in `hosts` what the programs of `caller` ask for through plan/remote_shell.hpp, as `answer_calls` does. Their
/// names begin with `program`, and their output goes to handlers from `new_output`, unless the caller wants it.
Task<> serve_remote_shell(Replica& caller, std::string program, NamedReplicas hosts,
                          std::function<ProcessIo()> new_output);

}  // namespace muster
