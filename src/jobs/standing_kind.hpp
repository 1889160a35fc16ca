#pragma once

// How to read standing objects, which stay until someone deletes them: operators' jobs, notebooks and Mars on Cupid. No
// I/O.

#include <optional>
#include <string>
#include <vector>

#include "jobs/job_pods.hpp"

namespace muster {

/// What an object says of itself.
struct Standing {
  std::string phase;
  std::string reason;
  /// When its programs began, and when it came to its final state.
  std::string began;
  std::string ended;
  /// The operator says that it runs, though some of its pods may not.
  bool active = false;
  bool past_deadline = false;
  std::int64_t replicas = 0;
  std::int64_t gpus = 0;
  std::string chief;
  /// More fields for the status.
  JsonObject more;
};

struct StandingKind {
  std::string type;
  std::string group_version;
  std::string plural;
  /// For a kind that others use too: the labels of those that are jobs.
  std::string selector;
  /// The pod's place in the job, if it is one of the job's. Both are in one namespace.
  std::optional<JobPod> (*claim)(Field job, const Json& pod);
  /// `pods` is null if they may not be read.
  Standing (*read)(Field job, const std::vector<JobPod>* pods);

  [[nodiscard]] kube::Collection in(const std::string& namespace_name) const {
    return {group_version, plural, namespace_name};
  }
};

const std::vector<StandingKind>& standing_kinds();

/// Arena once added its type to the names of Spark jobs, and shows them without.
std::string shown_name(Field job);
JsonObject standing_status(const StandingKind& kind, Field job, const std::vector<JobPod>* pods,
                           const Warnings& warnings, WallTime now);

std::optional<JobPod> claim_for_training(Field job, const Json& pod);
Standing read_training(Field job, const std::vector<JobPod>* pods);
std::optional<JobPod> claim_for_spark(Field job, const Json& pod);
Standing read_spark(Field job, const std::vector<JobPod>* pods);
std::optional<JobPod> claim_for_notebook(Field job, const Json& pod);
Standing read_notebook(Field job, const std::vector<JobPod>* pods);
std::optional<JobPod> claim_for_cupid(Field job, const Json& pod);
Standing read_cupid(Field job, const std::vector<JobPod>* pods);

/// Whether another object of the job's kind, such as an earlier one of its name, owns the pod.
bool has_other_owner(Field job, Field pod);
/// The container of that name, or else the first.
std::string container_or_first(Field pod, std::string_view wanted);
/// Its program runs, or has succeeded.
bool is_under_way(const JobPod& pod);

constexpr const char* not_picked_up = "no operator has picked it up";
constexpr const char* no_pod_yet = "it has no pod yet";

}  // namespace muster
