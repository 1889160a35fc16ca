#pragma once

// A session whose coordinator is a pod. The client makes the anchor, and under it that pod with its account and its
// order. The pod inherits the anchor, and deletes it at the end, which takes all the rest with it.

#include "jobs/cluster_job.hpp"
#include "muster/session.hpp"

namespace muster {

/// The coordinator's pod counts as the one replica of this role.
constexpr const char* coordinator_role = "muster";
constexpr const char* order_folder = "/etc/muster/order";

struct Order {
  Plan plan;
  /// Only what concerns the session itself travels.
  SessionOptions options;
  /// For the record.
  std::string spec;
  Duration record_ttl{};
};

struct CoordinatorImage {
  /// Its entrypoint is muster.
  std::string image;
  std::vector<std::string> pull_secrets;
};

/// All but the anchor, for a dry run. Both throw `InputError` for what cannot be detached.
Task<std::vector<JsonObject>> describe_coordinator(Order order, CoordinatorImage image);
/// Returns once the coordinator holds the session. If that fails or is cancelled, nothing stays.
Task<> detach(kube::Client& client, Order order, CoordinatorImage image, kube::Notice notice);

/// In the coordinator's pod. It blocks, and unpacks the plan's files below `scratch`. Throws `Error`.
Order read_order(const std::string& folder, const std::string& scratch);

/// Turns the events that a coordinator has printed as JSON back into its programs' lines.
LogHandler lines_of_coordinator(LogFilter filter, LogHandler handle);

}  // namespace muster
