// The command lines of the programs that GraphScope depends on.
#pragma once

#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// The prefix of etcd's pod names, and the name of the Service that its clients use.
std::string etcd_prefix(const Stack& stack);
std::string etcd_service(const Stack& stack);

std::vector<Value> etcd_command(const Stack& stack);
/// The role must have a port named `vineyard`. The command itself waits for etcd, so the two can be started together.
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
