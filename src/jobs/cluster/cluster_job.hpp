#pragma once

#include <memory>
#include <vector>

#include "jobs/jobs.hpp"
#include "kinds/common/job_pod.hpp"

namespace muster {

/// One job that was found in a cluster. It must not outlive its client.
class ClusterJob {
 public:
  virtual ~ClusterJob() = default;
  [[nodiscard]] virtual std::string type() const = 0;
  /// Whether it is only pods that wait for the next run.
  [[nodiscard]] virtual bool is_idle() const { return false; }
  virtual Task<JobStatus> status() = 0;
  /// What was submitted, where the job's own object has that.
  [[nodiscard]] virtual std::optional<std::string> spec() const { return std::nullopt; }
  virtual Task<std::vector<JobPod>> pods() = 0;
  virtual Task<> logs(LogQuery query, LogHandler handle) = 0;
  /// Returns once all of it is gone.
  virtual Task<> remove() = 0;
};

using ClusterJobs = std::vector<std::unique_ptr<ClusterJob>>;

}  // namespace muster
