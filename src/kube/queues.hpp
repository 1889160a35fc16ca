#pragma once

// What Kueue and Volcano say of their queues.

#include "kube/client.hpp"
#include "plan/queue.hpp"

namespace muster::kube {

/// A pod that Kueue manages has a label of this name too.
constexpr const char* kueue_finalizer = "kueue.x-k8s.io/managed";
constexpr const char* volcano_version = "scheduling.volcano.sh/v1beta1";

inline Collection pod_groups(std::string namespace_name) {
  return {volcano_version, "podgroups", std::move(namespace_name)};
}

/// The group and version under which the cluster serves Kueue's objects. It is empty if it does not.
Task<std::string> kueue_version(Client& client);
/// The names of one system's queues that serve the client's namespace. It gives nothing if they may not be listed.
Task<std::optional<std::vector<std::string>>> queue_names(Client& client, Queue::System system);

/// Settles which system has the queue. It gives no queue if `wanted` names a system that the cluster does not have.
/// Throws `Error` if that leaves the system open and the cluster has neither, and for a queue that does not exist.
Task<Queue> find_queue(Client& client, Queue wanted);

struct QueueReport {
  /// In the queue's own words, with the position where that is served. It may be empty.
  std::string why;
  /// It asks for more than the queue has in all.
  bool can_never_fit = false;
  bool is_deactivated = false;
};

/// `workload` is Kueue's object, or null. What this account may not read is left out.
Task<QueueReport> report_on_workload(Client& client, std::string version, Json workload);
QueueReport report_on_pod_group(Field group);

}  // namespace muster::kube
