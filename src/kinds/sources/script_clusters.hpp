#pragma once

// The manifests of `muster run` for the frameworks whose program is the client of a cluster.

#include "kinds/sources/script.hpp"

namespace muster {

/// Gives the template of a role's pods, with the code and what the flags ask for. The command may be empty.
using PodMaker = std::function<JsonObject(const std::string& role, const std::vector<std::string>& command)>;

// Both give the manifest's `spec`. Their commands are as in a container, where `$$` is `$`.
JsonObject ray_job_spec(const Script& script, const std::vector<std::string>& program, const PodMaker& make_pod);
JsonObject dask_job_spec(const Script& script, const std::vector<std::string>& program, const std::string& python,
                         const PodMaker& make_pod);

/// Adds what a session can do better than those manifests can say.
void refine_cluster(const Script& script, Plan& plan);

}  // namespace muster
