#pragma once

// What would become of a job in this namespace.

#include "jobs/inspect/doctor.hpp"
#include "jobs/submit/submit.hpp"

namespace muster {

/// Tries each of the job's objects in a dry run of the API server, and holds their sum against the quotas and their
/// pods against the nodes. It creates nothing. With `detaching`, a session has its coordinator's objects too.
Task<std::vector<Finding>> forecast(kube::Client& client, Submission submission,
                                    std::optional<DetachOptions> detaching);

}  // namespace muster
