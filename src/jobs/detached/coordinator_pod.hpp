#pragma once

// The coordinator's pod, with its account. It does no I/O.

#include "backend/kubernetes/manifests.hpp"
#include "jobs/detached/order.hpp"

namespace muster::detached {

constexpr const char* architecture_label = "kubernetes.io/arch";

/// What the pods of a job's first role say about their image, with their overlay.
struct JobImage {
  std::string image;
  std::string pull_policy;
  std::vector<std::string> pull_secrets;
  std::string service_account;
  /// These two are set only if the role names them.
  std::string architecture;
  std::optional<int> user;
};
/// All of it is empty for a plan without roles.
JobImage image_of(const Plan& plan);

struct CoordinatorPod {
  std::string image;
  std::string pull_policy;
  std::vector<std::string> pull_secrets;
  /// It starts muster from the kit. It is empty if the image's entrypoint is muster.
  std::vector<std::string> command;
  bool has_kit = false;
  std::string claim;
  /// A pod that is not restricted runs as `user`, or else as its image's own.
  bool is_restricted = true;
  std::optional<int> user;
  /// More rules for its Role.
  JsonArray queue_rules;
  Labels queue_labels;
  std::string priority_class;
};

/// For where Kueue holds back every pod that names no queue. The pod gets its job's priority, so that this cannot
/// preempt it.
void join_queue(CoordinatorPod& pod, const Plan& plan, const std::string& queue);

/// The name of the pod, and of each object that comes with it.
std::string pod_name(const std::string& session);

/// Its ServiceAccount, and a Role with its binding that allows only what this plan needs.
std::vector<JsonObject> account_manifests(const Ownership& owner, const Plan& plan, const CoordinatorPod& pod);
JsonObject secret_manifest(const Ownership& owner, const Labels& data);
JsonObject pod_manifest(const Ownership& owner, const CoordinatorPod& pod);

/// The ReplicaSet that takes the first pod over, and makes another as soon as that is lost. One that has a kit gets
/// that from the plan's replicas, and checks it against the digests.
JsonObject replica_set_manifest(const Ownership& owner, const CoordinatorPod& pod, const Plan& plan,
                                const Labels& digests);
bool is_replaceable(const kube::Meta& pod);
inline kube::Collection replica_sets(std::string namespace_name) {
  return {"apps/v1", "replicasets", std::move(namespace_name)};
}

}  // namespace muster::detached
