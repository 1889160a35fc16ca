#pragma once

// The kinds of Kubeflow's training operator. They share their shape, their labels and their status, so each of them
// only has to describe itself and give its recipe.

#include "kinds/kind.hpp"

namespace muster {

struct ReplicaSpec;

struct TrainingRole {
  /// As the operator spells it.
  std::string name;
  /// It can have only one replica.
  bool single = false;
  /// Its success can be the job's. The first such role that a job has is its chief.
  bool decides = false;
  bool required = false;
  /// It serves the others, and never exits by itself.
  bool serves = false;
  /// As in `JobPod`.
  bool may_finish_late = false;
};

struct Training {
  std::string name;
  std::string group_version = "kubeflow.org/v1";
  /// The key in `spec` that holds the roles.
  std::string replicas_key;
  /// The container that runs the program. It is empty if that can have any name.
  std::string container;
  std::vector<TrainingRole> roles;
  /// The index in a pod's label cannot be trusted, so it is taken from the pod's name.
  bool index_from_name = false;
  /// The recipe, which gets the roles that have replicas.
  void (*plan)(JobDraft& draft, const Cursor& spec, const std::vector<ReplicaSpec>& specs) = nullptr;

  [[nodiscard]] std::vector<std::string> role_names() const;
  /// It takes the name in any case, and gives null for one that it does not know.
  [[nodiscard]] const TrainingRole* find_role(const std::string& typed) const;
};

Kind training_kind(Training training);

}  // namespace muster
