#pragma once

#include "jobs/detached/remote_coordinator.hpp"
#include "jobs/log_replay.hpp"

namespace muster::detached {

/// How a follower learns of a coordinator's replacement.
struct Successors {
  /// Waits until another coordinator runs, in another pod or in a new container.
  std::function<Task<RemoteCoordinator>(JobPod earlier)> next;
  /// Waits until none can come any more.
  std::function<Task<>()> until_none;
};

/// Reads a detached session's log from its first line, with its events. That is the coordinator's saved log, which is
/// resumed after a cut. Where that cannot be had, it is the log of the coordinator's container, and `notice` hears why.
/// A follower stops at the `end` event, or when the pod has gone and no other can come. It gives false if the pod went
/// before anything was read.
Task<bool> read_remote_log(kube::Client& client, RemoteCoordinator coordinator, Successors successors,
                           LogReplay& replay, kube::Notice notice);

}  // namespace muster::detached
