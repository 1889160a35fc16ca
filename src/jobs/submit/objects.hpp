#pragma once

// Creates and updates standing objects.

#include "backend/kubernetes/other_objects.hpp"

namespace muster {

/// Creates `object`, and then `dependents`, which it owns. If one of them fails, or on cancellation, none stays.
/// Returns the object as it is stored. The server's refusal of an invalid object is an `InputError`.
Task<Json> create_together(kube::Client& client, kube::Collection collection, JsonObject object,
                           std::vector<JsonObject> dependents = {});

/// Makes the objects go when `owner` does. Of those that may not be changed, `notice` hears that they will stay.
Task<> hand_to_owner(kube::Client& client, std::vector<Json> objects, Json owner, kube::Notice notice);

/// Gives an existing object the spec of `object`, and adds its labels and annotations. Throws `NotFound`.
Task<Json> update_object(kube::Client& client, kube::Collection collection, JsonObject object);

}  // namespace muster
