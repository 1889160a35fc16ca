#pragma once

// The things that the agent's executable can be, by its first argument. Each returns the exit status.

#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "runtime/file.hpp"

namespace muster::agent {

using Arguments = std::vector<std::string>;

/// The parent of one program. agent/child/guard_protocol.hpp says what it is given.
int be_guard();
/// A `Guard::Spawn` for the agent, which is the guard's executable already.
pid_t fork_guard(const std::array<Fd, 5>& descriptors);

/// Passes bytes between its stdio and an agent's socket, so that an exec reaches that agent.
int be_bridge(const Fd& socket);
/// `[--mpi] [OPTION…] HOST COMMAND…`, as for ssh. It asks the coordinator to run the command.
int be_remote_shell(Arguments arguments);
/// The same for programs that call `ssh` itself. It takes all of its options, and gives the command's output back. For
/// a host that is not the session's, it becomes the image's own ssh.
int be_ssh(Arguments arguments);
/// `SOCKET…`, with one for each rank. mpirun starts it, and it becomes its rank's program.
int be_rank(const Arguments& sockets);

/// `--key-file=PATH --into=FOLDER --digest=PLACE:HEX… --from=HOST:PORT… [-- COMMAND…]`. It fetches a detached
/// coordinator's kit from a replica, and then becomes the command.
int be_reviver(Arguments arguments);

/// It blocks, and gives nothing at the end or after an error.
std::string read_some(int from);
/// Connects to a Unix socket, and waits for it to appear.
Fd await_socket(const std::string& path, int seconds);
/// Sends `bytes`, together with two descriptors for the other side.
void hand_over(int socket, std::string_view bytes, const std::array<Fd, 2>& descriptors);

}  // namespace muster::agent
