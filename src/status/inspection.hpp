#pragma once

// What a look into a job's replicas has found, for `stacks`, `top` and the silence in `get`.

#include "agent/protocol/messages.hpp"
#include "runtime/json.hpp"

namespace muster {

struct Inspected {
  /// A replica, or a task beside the coordinator.
  std::string name;
  agent::Inspection found;
  /// Why nothing was found, if that is so.
  std::string problem;
  /// It has an agent, which has not answered in time.
  bool is_cut_off = false;
};
using Inspections = std::vector<Inspected>;

/// docs/control-api.md lists the fields.
JsonArray to_json(const Inspections& all);
Inspections inspections_from(Field stored);

}  // namespace muster
