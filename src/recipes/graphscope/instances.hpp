// The tasks that run GraphScope's Gremlin and learning instances. They are all optional, so a failure fails the request
// that opened the instance, and not the session.
#pragma once

#include <set>

#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// Hands out the ports from 8000 to 8999, lowest first, and takes them back.
class PortPool {
 public:
  /// If fewer than `count` ports are left, this takes none and throws `Error`.
  std::vector<int> take(std::size_t count);
  void give_back(const std::vector<int>& ports);

 private:
  std::set<int> taken_;
};

struct GremlinRequest {
  std::string object_id;
  std::string schema;
  Labels params;
  bool cypher = false;
  /// The folder of the GraphScope client's session.
  std::string workspace;
};

constexpr std::size_t gremlin_port_count = 4;
/// The line that the task for GraphScope 0.13 prints once giectl has succeeded.
constexpr const char* giectl_done = "giectl is done";

/// The tasks of one Gremlin instance. The last of them is named `gremlin-<object id>`. Throws `InputError`.
std::vector<TaskSpec> gremlin_tasks(const Stack& stack, const GremlinRequest& request, const std::vector<int>& ports);
/// The task that closes a Gremlin instance. Only 0.13 needs it, because its giectl starts things that muster does not
/// supervise.
TaskSpec gremlin_closing_task(const Stack& stack, const GremlinRequest& request);

/// The task `learning-<object id>`, which runs a server in each engine replica. `file` holds JSON with the `handle` and
/// `config`.
TaskSpec learning_task(const Stack& stack, const std::string& object_id, const std::string& file, int port);

}  // namespace muster::graphscope
