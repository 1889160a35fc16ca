#pragma once

// What muster changes in its objects so that a namespace's rules let them in. It learns that from their refusals, since
// few accounts may read the rules. It changes only what the user has left open. No I/O.

#include <map>
#include <optional>
#include <string>

#include "kube/api_error.hpp"
#include "muster/plan.hpp"
#include "runtime/json.hpp"

namespace muster {

constexpr int unprivileged_user = 65532;
/// It marks a pod that runs none of the user's programs, so that muster has chosen its resources. Its value is the
/// labels of the job's own pods, as JSON, which it borrows if a policy refuses it.
constexpr const char* helper_annotation = "helper.muster/labels";

struct Concessions {
  /// What a LimitRange allows a container of one resource.
  struct Bounds {
    long double least = 0;
    std::optional<long double> most;
    std::optional<long double> ratio;
  };

  /// Pods meet the `restricted` Pod Security level.
  bool is_restricted = false;
  /// The account lacks the rights that the cluster demands for blockOwnerDeletion.
  bool leaves_owner_unblocked = false;
  /// The namespace has a range of users and groups, as on OpenShift. `user` is its first, if a refusal has told that.
  bool has_range = false;
  std::optional<std::int64_t> user;
  bool borrows_labels = false;
  std::map<std::string, Bounds> bounds;

  /// Returns what to tell the user, which is empty if that is nothing new.
  std::string learn_from(const kube::ApiError& refusal);
  /// It takes any object. Of one with a pod template, it changes that.
  [[nodiscard]] JsonObject applied_to(JsonObject object) const;
};

/// Makes a pod's spec meet the `restricted` Pod Security level, but leaves what that says itself.
void restrict_pod(JsonObject& spec);

}  // namespace muster
