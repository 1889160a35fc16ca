#pragma once

// Stored environments, as ConfigMaps in the client's namespace. docs/state.md has the format.

#include "jobs/jobs.hpp"
#include "kinds/sources/environment.hpp"

namespace muster {

/// Throws `InputError`.
JsonObject environment_object(const StoredEnvironment& environment);
/// Throws `InputError` if the name is taken, unless `replace`.
Task<> store_environment(kube::Client& client, StoredEnvironment environment, bool replace);
Task<std::vector<StoredEnvironment>> list_environments(kube::Client& client);
/// These two throw `NotFound`.
Task<StoredEnvironment> get_environment(kube::Client& client, std::string name);
Task<> remove_environment(kube::Client& client, std::string name);

/// Loads the environment that a Submarine spec names, if any. Throws `InputError` if it or `client` is missing.
Task<std::optional<StoredEnvironment>> environment_for(kube::Client* client, std::string name);

}  // namespace muster
