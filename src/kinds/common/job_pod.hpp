#pragma once

// A job's pods, whoever has made them.

#include <map>
#include <string>
#include <vector>

#include "kube/diagnosis.hpp"
#include "status/job_status.hpp"

namespace muster {

struct JobPod {
  kube::Pod pod;
  std::string role;
  int index = 0;
  /// The container that runs the program.
  std::string main;
  /// Its name as a member, if it has no index.
  std::string own_name;
  /// It serves the others and never exits by itself, so nobody waits for it after a success.
  bool serves = false;
  /// It may have much work left when the job has succeeded, as a rank that writes a checkpoint has.
  bool may_finish_late = false;

  /// As in log lines, such as `worker-0`.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] const std::string& uid() const { return pod.meta.uid; }
  /// Its program runs, or has succeeded.
  [[nodiscard]] bool is_under_way() const;
};

/// For a pod that has no number. The random end of its name stands in for one.
JobPod unnumbered(const kube::Pod& pod, const std::string& role, std::string main);
/// The number in one of a pod's labels, or 0.
int number_in(const kube::Pod& pod, const std::string& label);

/// Sorts by role and index, and newer pods before older ones.
void sort_pods(std::vector<JobPod>& pods);

/// By the UID of the object that they are about.
using CluesByUid = std::map<std::string, kube::Clues>;

kube::PodState diagnose(const JobPod& pod, const CluesByUid& clues);
MemberStatus member_of(const JobPod& pod, const CluesByUid& clues = {});
/// Sets `members` and `gpus_allocated`.
void add_members(JobStatus& status, const std::vector<JobPod>& pods, const CluesByUid& clues);

}  // namespace muster
