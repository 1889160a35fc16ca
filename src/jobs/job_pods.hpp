#pragma once

// A job's pods, whoever has made them.

#include <map>
#include <string>
#include <vector>

#include "jobs/jobs.hpp"
#include "kube/diagnosis.hpp"

namespace muster {

struct JobPod {
  Json object;
  std::string role;
  int index = 0;
  /// The container that runs the program.
  std::string main;
  /// For a pod that has no index.
  std::string own_name;

  /// As in log lines: `worker-0`.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string uid() const { return Field(object)["metadata"]["uid"].text(); }
  [[nodiscard]] kube::ContainerRef container(std::string container_name) const;
};

bool is_coordinator(const JobPod& pod);
/// By role and index, and newer before older.
void sort_pods(std::vector<JobPod>& pods);

/// By pod UID.
using Warnings = std::map<std::string, kube::Warning>;
JsonObject member_of(const JobPod& pod, const Warnings& warnings);
/// Adds `members` and `gpus_allocated`.
void add_members(JsonObject& status, const std::vector<JobPod>& pods, const Warnings& warnings);

/// `spec` is a pod's.
std::int64_t gpus_requested(Field spec);
/// A pod holds its GPUs from when it has a node until it has finished.
std::int64_t gpus_allocated(Field pod);

struct JobEvents {
  Warnings warnings;
  /// The latest, oldest first.
  JsonArray shown;
};
/// About the pods, and the object `uid`. Events only explain, so it is no error if they may not be read.
Task<JobEvents> read_events(kube::Client& client, const std::vector<JobPod>& pods, std::string uid);

/// The running pods that `which` names, as for `Jobs::replicas`.
Replicas replicas_among(kube::Client& client, const std::vector<JobPod>& pods, const std::string& job,
                        const std::string& which, bool via_kubectl);

}  // namespace muster
