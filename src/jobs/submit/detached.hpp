#pragma once

// A session whose coordinator is a pod. The client makes the anchor, and under it that pod with its account and its
// order. The pod inherits the anchor, and deletes it at the end, which takes all the rest with it.

#include "jobs/submit/order.hpp"

namespace muster {

/// The coordinator's pod counts as the one replica of this role.
constexpr const char* coordinator_role = "muster";

struct CoordinatorImage {
  /// Its entrypoint is muster.
  std::string image;
  std::vector<std::string> pull_secrets;
};

/// The coordinator's pod with its account and its order, for a dry run. Throws `InputError` for what cannot be
/// detached.
Task<std::vector<JsonObject>> describe_coordinator(Order order, CoordinatorImage image);
/// Returns once the coordinator holds the session. If that fails or is cancelled, nothing stays. Throws `InputError`
/// for what cannot be detached.
Task<> detach(kube::Client& client, Order order, CoordinatorImage image, kube::Notice notice);

/// Turns the events that a coordinator has printed as JSON back into its programs' lines.
LogHandler lines_of_coordinator(LogFilter filter, LogHandler handle);

}  // namespace muster
