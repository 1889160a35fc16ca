#pragma once

// Copies what a detached job has kept, from its coordinator's pod or from a claim. Failures throw `Error`, and leave it
// where it is.

#include "jobs/detached/remote_coordinator.hpp"

namespace muster::detached {

struct Fetch {
  /// The job as it has ended. This becomes the record of the saved run that gets its log.
  JobStatus status;
  std::string state_folder;
  /// The folder for the results. If it is empty, only the log is copied.
  std::string to;
  kube::Notice notice;
  /// Only the results are copied, and a coordinator goes on holding them.
  bool only_looks = false;
};

/// The coordinator is told when all has arrived, and then ends.
Task<> fetch_from_pod(RemoteCoordinator coordinator, Fetch fetch);
/// It runs a short session with one pod, which mounts the claim. `cluster` says where.
Task<> fetch_from_claim(Store store, SessionOptions cluster, Fetch fetch);

}  // namespace muster::detached
