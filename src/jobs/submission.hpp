#pragma once

// Jobs that go through their operators.

#include "jobs/standing_jobs.hpp"
#include "recipes/jobs/manifest.hpp"

namespace muster {

const StandingKind& standing_kind_of(const JobKind& kind);

/// Creates `object`, and then `dependents`, which it owns. If one of them fails, or on cancellation, none stays.
/// Returns the object as stored. The server's refusal of an invalid object is an `InputError`.
Task<Json> create_together(kube::Client& client, kube::Collection collection, JsonObject object,
                           std::vector<std::pair<kube::Collection, JsonObject>> dependents = {});

/// Makes an existing object's spec that of `object`, and adds its labels and annotations. Throws `NotFound`.
Task<Json> update_object(kube::Client& client, kube::Collection collection, JsonObject object);

/// Waits until an operator has written a status, or the job is gone.
Task<> await_operator(kube::Client& client, const StandingKind& kind, Json job);

/// The merge patch that turns `from` into `to`.
Json merge_patch_between(const Json& from, const Json& to);

}  // namespace muster
