#pragma once

#include <map>
#include <memory>
#include <string>

#include "jobs/cluster/pod_access.hpp"

namespace muster {

/// The logs of a job's pods, as they come, restart and go. It must outlive the scope that it reads in.
class JobLogs {
 public:
  JobLogs(kube::Client& client, LogQuery query, LogHandler handle);
  ~JobLogs();

  void pod_changed(Scope& scope, const JobPod& pod);
  void pod_removed(const std::string& uid);
  void all_removed();
  /// Tells every reader to take the lines that exist now, and then to end.
  void finish();

 private:
  class Reader;

  kube::Client& client_;
  LogQuery query_;
  LogHandler handle_;
  /// By pod UID and container.
  std::map<std::string, std::map<std::string, std::unique_ptr<Reader>>> readers_;
};

}  // namespace muster
