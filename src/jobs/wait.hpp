#pragma once

// The one way to wait for a standing job: until it is picked up, until it runs or has stopped, or until its end.

#include "jobs/cluster/cluster_job.hpp"

namespace muster {

struct JobWait {
  /// The wait is over once this holds. Without it, only the job's end or deletion ends the wait.
  std::function<bool(const JobStatus&)> until;
  /// Zero means no limit.
  Duration limit{};
  /// Once this has held, the limit no longer applies.
  std::function<bool(const JobStatus&)> lifts_limit;
  /// It hears each new status.
  std::function<void(const JobStatus&)> hear;
  /// It gets the job's lines meanwhile. Without it, they are not read.
  LogHandler lines;
};

struct Waited {
  enum class End : std::uint8_t { reached, job_ended, timed_out };
  End end = End::job_ended;
  JobStatus last;
};

Task<Waited> await_job(ClusterJob& job, JobWait wait);

}  // namespace muster
