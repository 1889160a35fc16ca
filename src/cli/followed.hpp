#pragma once

#include "cli/commands.hpp"
#include "jobs/records.hpp"

namespace muster::cli {

/// Shows an operator's job as `run_attached` shows a session, records it once it has finished, and returns its exit
/// status. It gives up, with 125, on a job that cannot start or has not started within the timeout; the job then stays.
Task<int> follow_job(Context& context, kube::Client& client, ClusterJob& job, std::string name, Recorder recorder);

/// Says why a notebook is not in `phase` yet, until it is, and returns its status. Throws `Error`, with its last lines,
/// if it has failed or the timeout has passed.
Task<Json> await_phase(Context& context, ClusterJob& job, std::string name, std::string phase);

}  // namespace muster::cli
