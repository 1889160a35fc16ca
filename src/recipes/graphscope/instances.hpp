// The tasks behind Gremlin and learning instances. All are optional: their failure is the request's, not the session's.
#pragma once

#include <set>

#include "recipes/graphscope/stack.hpp"

namespace muster::graphscope {

/// Hands out the ports from 8000 to 8999, lowest first, and takes them back.
class PortPool {
 public:
  /// Throws `Error` if there are not that many left, and then takes none.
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
  /// The session's workspace.
  std::string workspace;
};

constexpr std::size_t gremlin_port_count = 4;
/// What 0.13's task prints once giectl has succeeded.
constexpr const char* giectl_done = "giectl is done";

/// The last is `gremlin-<object id>`. Throws `InputError`.
std::vector<TaskSpec> gremlin_tasks(const Stack& stack, const GremlinRequest& request, const std::vector<int>& ports);
/// For 0.13, whose giectl starts things that muster does not supervise.
TaskSpec gremlin_closing_task(const Stack& stack, const GremlinRequest& request);

/// `learning-<object id>`: a server in each engine replica. `file` holds JSON with the `handle` and `config`.
TaskSpec learning_task(const Stack& stack, const std::string& object_id, const std::string& file, int port);

}  // namespace muster::graphscope
