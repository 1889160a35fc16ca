#pragma once

// What a detached coordinator is told to run, and how that travels in a Secret. docs/state.md has the format.

#include "jobs/cluster/records.hpp"
#include "muster/session.hpp"

namespace muster {

/// Where the coordinator's pod finds the Secret's files.
constexpr const char* order_folder = "/etc/muster/order";

struct Order {
  Plan plan;
  /// Only the options that concern the session itself travel.
  SessionOptions options;
  RecordSettings record;
};

/// The Secret's data, with the plan's files in it. It blocks. Throws `InputError` for what cannot be detached.
Labels pack_order(Order order);
/// It blocks, and unpacks the plan's files below `scratch`. Throws `Error`.
Order read_order(const std::string& folder, const std::string& scratch);

}  // namespace muster
