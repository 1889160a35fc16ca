#pragma once

// Tells what a name stands for in a cluster: a session, a standing job, a record, or a run saved on this machine.

#include "jobs/cluster/cluster_job.hpp"
#include "jobs/cluster/cluster_jobs.hpp"

namespace muster {

/// The last run of a name. It has a record, or ran from this machine, or both.
struct FinishedRun {
  std::unique_ptr<ClusterJob> record;
  bool ran_here = false;
  /// The record's.
  JobStatus status;
};

/// A coordinator rewrites its record when the results are fetched or expire. So if it has gone without that, so have
/// they.
JobStatus without_its_job(JobStatus record);

class JobFinder {
 public:
  /// `here` has this machine's runs in that cluster. It, `client` and `view` must outlive the finder.
  JobFinder(kube::Client& client, const ClusterView& view, Jobs& here, kube::Notice notice)
      : client_(client), view_(view), here_(here), notice_(std::move(notice)) {}

  /// Gives null if there is none, and throws `InputError` if jobs of two types have the name. Unless it is `thorough`,
  /// it looks no further once it has found a session.
  Task<std::unique_ptr<ClusterJob>> live(std::string name, bool thorough = false);
  /// Throws `NotFound`, which tells a job that has ended from one that never was.
  Task<std::unique_ptr<ClusterJob>> unfinished(std::string name);
  /// Throws `NotFound` if the name has neither a record nor a saved run.
  Task<FinishedRun> finished(std::string name);
  Task<std::optional<Outcome>> last_outcome(std::string name);
  /// Gives the record of a finished job whose operator has removed its pods, and otherwise null.
  Task<std::unique_ptr<ClusterJob>> record_in_place_of(ClusterJob& job, std::string name);

  /// The message for a name that stands for nothing.
  Task<std::string> missing(std::string name);
  /// Says so if the namespace does not exist. An account that may not ask takes it to exist.
  Task<std::optional<std::string>> missing_namespace();

 private:
  [[nodiscard]] ClusterJobs wanted_among(ClusterJobs jobs) const;

  kube::Client& client_;
  const ClusterView& view_;
  Jobs& here_;
  kube::Notice notice_;
};

}  // namespace muster
