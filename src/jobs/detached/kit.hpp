#pragma once

// The kit, as the client puts it together and sends it into the coordinator's pod.

#include "jobs/detached/order.hpp"
#include "kube/agent_exec.hpp"

namespace muster::detached {

/// The words that start this very program from a kit. One that is linked dynamically is started by its loader.
std::vector<std::string> command_in_kit();

/// By their places in the kit.
using Kit = std::map<std::string, Package>;

/// It blocks, and throws `Error` for a file that cannot be read.
Kit pack_kit(Order order, Choices choices, bool with_muster);

/// The digests of all but the plan's files, by their places. It blocks.
Labels digests_of(const Kit& kit);

/// Sends it to the receiver's agent, and then lets that exit. It goes on over a new connection after a cut, and throws
/// `Error` if exec is refused. It never returns, so cancel it once the receiver's container has ended.
Task<> send_kit(kube::Client& client, kube::AgentExec receiver, Kit kit, kube::Notice notice);

}  // namespace muster::detached
