#pragma once

// Creates and updates standing objects.

#include "kube/client.hpp"

namespace muster {

/// Where an object goes, by its `apiVersion` and `kind`.
kube::Collection collection_of(const JsonObject& object, const std::string& namespace_name);

/// Creates `object`, and then `dependents`, which it owns. If one of them fails, or on cancellation, none stays.
/// Returns the object as it is stored. The server's refusal of an invalid object is an `InputError`.
Task<Json> create_together(kube::Client& client, kube::Collection collection, JsonObject object,
                           std::vector<JsonObject> dependents = {});

/// Gives an existing object the spec of `object`, and adds its labels and annotations. Throws `NotFound`.
Task<Json> update_object(kube::Client& client, kube::Collection collection, JsonObject object);

}  // namespace muster
