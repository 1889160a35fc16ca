#pragma once

// One sort of manifest, with all that muster knows about it. Nothing in this layer does I/O. docs/architecture.md says
// how to add a kind.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kinds/common/job_pod.hpp"
#include "kube/client.hpp"
#include "plan/cursor.hpp"

namespace muster {

struct JobDraft;
struct Training;

/// An object of some kind, as the cluster has it. Only its kind looks into `json`.
struct JobObject {
  JobObject() = default;
  explicit JobObject(Json object) : meta(kube::meta_of(object)), json(std::move(object)) {}

  kube::Meta meta;
  Json json;
};

/// What an object says of itself.
struct Standing {
  /// The kind fills in the phase, the times `began` and `ended`, the counts of replicas and GPUs, the chief, and
  /// whichever of the optional fields apply.
  JobStatus status;
  /// Why it waits, or how it has ended.
  Cause cause;
  bool past_deadline = false;
  /// How many replicas are ready, where that is not the number of pods that run.
  std::optional<std::int64_t> ready;
  /// The status of its failure, where no pod has one.
  int failed_status = 1;
};

/// Another object, without which a manifest does not say what to run.
struct Referent {
  std::string kind;
  /// Its namespace is left empty, and stands for the job's if `is_namespaced`.
  kube::Collection collection;
  bool is_namespaced = true;
  std::string name;
};

struct Kind {
  /// As in a manifest's `kind`. It is empty for objects that no user submits.
  std::string name;
  std::string group_version;
  std::string plural;
  /// What `list` calls its jobs, and what `--type` takes. Several kinds can share one.
  std::string type;
  /// Other words that `--type` takes for it, in lower case.
  std::vector<std::string> aliases;
  /// For a built-in kind, which others use too: the label selector for those of its objects that are jobs.
  std::string selector;
  /// It takes the place of `selector` when someone asks for this type.
  std::string wider_selector;
  /// Those that muster submits get these, by which `selector` finds them.
  Labels marks;
  /// Arena once added this to the names of such jobs, and shows them without it.
  std::string arena_suffix;

  /// The reader. It refuses what neither an operator nor a session could run, with `InputError`. It may be empty.
  std::function<void(const Cursor& spec)> check;
  /// What the recipe needs as `JobPlace::referent`. It may be empty.
  std::function<Referent(const Cursor& spec)> refers_to;
  /// The recipe. It is empty for a kind that cannot run as a session.
  std::function<void(JobDraft& draft, const Cursor& spec)> plan;
  /// Gives the pod's place in the job, if it is one of the job's. Both are in one namespace.
  std::function<std::optional<JobPod>(const JobObject& job, const kube::Pod& pod)> claim;
  /// The status reader. `pods` is null if they may not be read.
  std::function<Standing(const JobObject& job, const std::vector<JobPod>* pods)> read;
  /// It is set for the kinds of Kubeflow's training operator, whose manifests muster can also write.
  std::shared_ptr<const Training> training;

  [[nodiscard]] const std::string& selector_for(bool is_asked_for) const {
    return is_asked_for && !wider_selector.empty() ? wider_selector : selector;
  }
  [[nodiscard]] kube::Collection in(const std::string& namespace_name) const {
    return {group_version, plural, namespace_name};
  }
};

}  // namespace muster
