#include "jobs/submit/objects.hpp"

#include <fmt/core.h>

#include "jobs/jobs.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

template <class T>
Task<T> blaming_the_input(Task<T> request) {
  try {
    co_return co_await request;
  } catch (const kube::ApiError& error) {
    if (error.status == 400 || error.status == 422) throw InputError(error.what());
    throw;
  }
}

/// The merge patch that turns `from` into `to`.
Json merge_patch_between(const Json& from, const Json& to) {
  if (!from.is_object() || !to.is_object()) return to;
  JsonObject patch;
  for (const auto& entry : from.get_object()) patch[entry.key()] = nullptr;
  for (const auto& entry : to.get_object())
    patch[entry.key()] = merge_patch_between(Field(from)[entry.key()].json(), entry.value());
  return patch;
}

}  // namespace

Task<Json> create_together(kube::Client& client, kube::Collection collection, JsonObject object,
                           std::vector<JsonObject> dependents) {
  Json created;
  bool complete = false;
  const auto create_owner = [&]() -> Task<> { created = co_await client.create(collection, std::move(object)); };
  const auto create_all = [&]() -> Task<> {
    // A create that is under way gets a moment to finish, so that it can be undone.
    co_await stoppable(create_owner(), sleep_for(3s));
    for (JsonObject& dependent : dependents) {
      dependent["metadata"].as_object()["ownerReferences"] = only(kube::owner_reference(created));
      co_await client.create(collection_of(dependent, collection.namespace_name), dependent);
    }
    complete = true;
  };
  const auto undo = [&]() -> Task<> {
    const kube::Meta meta = kube::meta_of(created);
    if (!complete && !created.is_null()) co_await client.remove(collection.path(meta.name), {.uid = meta.uid});
  };
  co_await finally(blaming_the_input(create_all()), undo(), 15s);
  co_return created;
}

Task<> hand_to_owner(kube::Client& client, std::vector<Json> objects, Json owner, kube::Notice notice) {
  JsonObject reference = kube::owner_reference(owner);
  // So they are gone once `muster delete` has returned, and the file can be submitted again at once.
  reference["blockOwnerDeletion"] = true;
  for (const Json& object : objects) {
    const kube::Meta meta = kube::meta_of(object);
    try {
      co_await client.patch(collection_of(object.as_object(), meta.namespace_name).path(meta.name),
                            {{"metadata", JsonObject{{"ownerReferences", only(reference)}}}});
    } catch (const kube::ApiError& error) {
      notice(fmt::format("the {} {} will stay when the job is deleted: {}", Field(object)["kind"].text(), meta.name,
                         error.what()));
    }
  }
}

Task<Json> update_object(kube::Client& client, kube::Collection collection, JsonObject object) {
  const std::string name = kube::meta_of(Json(object)).name;
  while (true) {
    const Json current = (co_await client.find(collection.path(name))).value_or(nullptr);
    if (current.is_null())
      throw NotFound(fmt::format("there is no {} named \"{}\" to update", Field(object["kind"]).text(), name));
    JsonObject metadata = object["metadata"].as_object();
    metadata["resourceVersion"] = kube::meta_of(current).resource_version;
    Json before = Field(current)["spec"].json();
    // The API server has added to these, and lets nobody take that out.
    if (object["kind"] == "Job") merge_overlay(before, JsonObject{{"selector", nullptr}, {"template", nullptr}});
    try {
      const JsonObject patch{{"metadata", metadata}, {"spec", merge_patch_between(before, object["spec"])}};
      co_return co_await blaming_the_input(client.patch(collection.path(name) + "?fieldValidation=Strict", patch));
    } catch (const kube::ApiError& error) {
      if (error.status != 409) throw;
    }
  }
}

}  // namespace muster
