#pragma once

// Follows a job that has gone to its operator, and tells of it in the events of a session.

#include "jobs/cluster/records.hpp"

namespace muster {

struct Audience {
  std::function<void(const Event&)> on_event;
  LogHandler on_lines;
};

/// It records the job once that has finished, and gives its outcome. It gives up, with the status 125, on a job that
/// cannot start or has not started within `timeout`, and the job then stays.
Task<Outcome> follow_job(kube::Client& client, ClusterJob& job, RecordSettings record, Duration timeout,
                         Audience audience);

/// Waits a few seconds for an operator to write the job's status, and tells `notice` if none does.
Task<> warn_without_operator(ClusterJob& job, kube::Notice notice);

}  // namespace muster
