// The command lines of the programs that GraphScope stands on.
#pragma once

#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// The start of etcd's pod names, and its Service for clients.
std::string etcd_prefix(const Stack& stack);
std::string etcd_service(const Stack& stack);

std::vector<Value> etcd_command(const Stack& stack);
/// For a role with the port `vineyard`. It waits for etcd by itself, so that both can start together.
std::vector<Value> vineyard_command(const Stack& stack);
std::vector<Value> mars_worker_command(const Stack& stack);
std::vector<Value> mars_scheduler_command(const Stack& stack);
/// Exits 0 if the vineyardd on the role's port answers a request.
std::vector<Value> vineyard_probe();
/// Exits 0 if something accepts a connection on the vineyard socket.
std::vector<Value> vineyard_socket_probe(const Stack& stack);

TaskSpec analytical_task(const Stack& stack);
TaskSpec zetcd_task(const Stack& stack);

}  // namespace muster::graphscope
