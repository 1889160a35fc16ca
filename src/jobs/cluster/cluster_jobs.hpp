#pragma once

#include "jobs/jobs.hpp"

namespace muster {

struct ClusterView {
  std::string state_folder;
  /// It applies to `list` and `watch`.
  bool all_namespaces = false;
  /// It is empty for all types.
  std::string type;
  bool via_kubectl = false;
  /// How the cluster was chosen. Only with this are stored results and logs read, since that takes a session.
  std::optional<kube::ConfigChoice> choice;
  /// If it is given, only that run is seen, which has ended. It is as `JobStatus::run` gives it.
  std::string run;
};

/// The sessions, standing objects and records in the configuration's namespace. Where this machine runs or ran a
/// session's coordinator, that is asked instead of the cluster, since it also knows the tasks and every line.
std::unique_ptr<Jobs> make_cluster_jobs(kube::Config config, ClusterView view, kube::Notice notice);
/// `client` must outlive it.
std::unique_ptr<Jobs> make_cluster_jobs(kube::Client& client, ClusterView view, kube::Notice notice);

}  // namespace muster
