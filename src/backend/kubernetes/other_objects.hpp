#pragma once

// The objects that come with a job, such as the Service and the ConfigMap that stand beside it in its file.

#include "backend/kubernetes/admission.hpp"
#include "backend/kubernetes/manifests.hpp"
#include "muster/session.hpp"

namespace muster {

/// Where an object goes, by its `apiVersion` and `kind`.
kube::Collection collection_of(const JsonObject& object, const std::string& namespace_name);

/// The objects of `options` as they are created. The anchor owns those that are not lasting.
std::vector<JsonObject> other_objects(const Ownership& owner, const SessionOptions& options);
/// If it fails or is cancelled, the lasting objects that it has made are removed again.
Task<> create_other_objects(kube::Client& client, Ownership owner, SessionOptions options, kube::Notice notice);
/// Creates those of `objects` that do not exist, and then runs `next`. If that fails or is cancelled, they are removed
/// again. It gives them as they are stored.
Task<std::vector<Json>> create_before(kube::Client& client, std::vector<JsonObject> objects, Task<> next,
                                      kube::Notice notice);

}  // namespace muster
