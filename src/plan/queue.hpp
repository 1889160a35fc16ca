#pragma once

// How a plan, a manifest or a pod names its queue.

#include "muster/plan.hpp"

namespace muster {

constexpr const char* kueue_prefix = "kueue.x-k8s.io/";
constexpr const char* kueue_queue = "kueue.x-k8s.io/queue-name";
constexpr const char* kueue_group = "kueue.x-k8s.io/pod-group-name";
constexpr const char* volcano_queue = "scheduling.volcano.sh/queue-name";
constexpr const char* volcano_group = "scheduling.k8s.io/group-name";

struct Queue {
  enum class System : std::uint8_t { none, either, kueue, volcano };
  System system = System::none;
  std::string name;

  explicit operator bool() const noexcept { return system != System::none; }
};

/// `Plan::queue` leaves the system open. Without it, the pods' own label, annotation or scheduler may name a queue of
/// one system. Pods that name a group themselves are left to that, and get none here.
Queue queue_of(const Plan& plan);
/// Makes the plan name this queue with its system, for a coordinator that may not look for it.
void settle_queue(Plan& plan, const Queue& found);
/// Kueue would hold back any object that had its labels.
Labels without_queue_labels(Labels labels);

}  // namespace muster
