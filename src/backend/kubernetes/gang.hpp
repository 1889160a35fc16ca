#pragma once

// Has a session's pods admitted together or not at all: as one of Kueue's pod groups, in one of Volcano's PodGroups, or
// without a queue by holding their programs until enough of them have nodes.

#include <memory>
#include <set>

#include "backend/kubernetes/manifests.hpp"
#include "kube/pod.hpp"
#include "kube/queues.hpp"

namespace muster {

class PodSet;

/// A pod's annotation with the name and the size of its `Group`, as `NAME/SIZE`.
constexpr const char* group_annotation = "muster/group";

/// The pods that are admitted together. A pod that replaces one of them joins it, for as long as any of them is left.
/// Kueue takes a group for finished after that, and so a later pod begins another.
struct Group {
  std::string name;
  int size = 0;
  /// These three hold pods' names: all that belong to it, those that have not ended, and those that have had a node.
  std::set<std::string> roster;
  std::set<std::string> present;
  std::set<std::string> placed;
  bool is_admitted = false;
  /// The session has been told to give up all of its pods.
  bool is_disbanded = false;
};

/// Puts a pod's manifest into a queue. Without a group, it waits there alone.
void enlist(JsonObject& pod, const Queue& queue, const Group* group);
JsonObject pod_group_manifest(const Ownership& owner, const Plan& plan, const Queue& queue, const Group& group);

class Gang {
 public:
  explicit Gang(PodSet& pods) : pods_(pods) {}

  /// Settles the queue. Await it before the anchor is claimed, since it throws for a queue that does not exist.
  Task<> find_queue(Plan plan);
  /// Call it once the anchor is claimed.
  void heed_namespace();
  /// Takes up the group of the pods that an earlier coordinator has left.
  void recover(const JsonArray& pods);
  /// Tells the session whether and why it waits, until cancelled.
  Task<> follow();

  [[nodiscard]] bool is_needed() const { return queue_ || has_quorum(); }
  /// Whether programs wait until some number of pods have nodes.
  [[nodiscard]] bool has_quorum() const { return quorum_ > 1; }
  /// Whether the user has asked for the queue itself, so that running outside it would be wrong. A label in a manifest
  /// may have been meant for another cluster.
  [[nodiscard]] bool is_demanded() const { return !plan_.queue.empty(); }
  [[nodiscard]] const Queue& queue() const noexcept { return queue_; }

  /// For a pod that is about to be made. It gives null if the pod is in no group, as one that scaling has added.
  Task<std::shared_ptr<Group>> join(std::string pod);
  /// The same for one that an earlier coordinator has made.
  [[nodiscard]] std::shared_ptr<Group> group_of(const kube::Meta& pod) const;
  /// Takes the latest state of a pod. Returns false if that shows that Kueue no longer minds its group.
  bool observe(Group& group, const kube::Pod& pod);
  /// Waits until enough of the group's pods have nodes. Null need not wait.
  Task<> quorum(std::shared_ptr<Group> group);
  /// What `quorum` waits for. It has no code if it does not.
  [[nodiscard]] Cause lack_of_quorum(const Group* group) const;
  /// Has the session give up all of its pods and begin anew, unless this group has done that already.
  void disband(Group& group, Cause why);
  /// Lets a pod go that has been deleted and has ended, which Kueue would keep until it has seen another of a new name.
  /// Returns false if this account may not do that.
  Task<bool> let_go(kube::Meta pod);

  /// Has a session that is in no queue give up its pods, and make none until `wait` has returned.
  Task<> give_way(Cause why, Task<> wait);
  Task<> until_pods_may_be_made() {
    return changed_.until([this] { return !gives_way_; });
  }

 private:
  Task<> begin_group();
  Task<> explain_wait(std::shared_ptr<Group> group);

  PodSet& pods_;
  Plan plan_;
  Queue queue_;
  int quorum_ = 0;
  std::shared_ptr<Group> group_;
  /// The UID of Volcano's object for `group_`, if this coordinator has made it.
  std::string pod_group_uid_;
  int unready_evictions_ = 0;
  bool gives_way_ = false;
  Semaphore joining_{1};
  Notifier changed_;
};

}  // namespace muster
