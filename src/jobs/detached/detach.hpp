#pragma once

// A session whose coordinator is a pod. The client makes the anchor, and under it that pod with its account and its
// order. The pod inherits the anchor, and deletes it at the end, which takes all the rest with it.

#include "jobs/detached/order.hpp"

namespace muster {

struct CoordinatorImage {
  /// Its entrypoint is muster. If it is empty, muster brings itself into the job's own image.
  std::string image;
  std::vector<std::string> pull_secrets;
};

struct DetachOptions {
  CoordinatorImage coordinator;
  /// How long the results wait to be fetched. Without it, only a job that has `collect` lingers.
  std::optional<Duration> keep_results;
  /// A claim on which they are stored instead.
  std::string store;
};

constexpr const char* how_to_name_an_image =
    "name an image with muster with --coordinator-image, or as coordinator_image in ~/.config/muster/settings.yaml";

/// The coordinator's pod with what it needs, for a dry run. Throws `InputError` for what cannot be detached.
Task<std::vector<JsonObject>> describe_coordinator(Order order, DetachOptions options);
/// Returns once the coordinator holds the session, and says what will become of its results. If that fails or is
/// cancelled, nothing stays. Throws `InputError` for what cannot be detached.
Task<Keeping> detach(kube::Client& client, Order order, DetachOptions options, kube::Notice notice);

}  // namespace muster
