#include "jobs/submission.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kube/watch.hpp"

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

}  // namespace

const StandingKind& standing_kind_of(const JobKind& kind) {
  const std::vector<StandingKind>& all = standing_kinds();
  return *std::find_if(all.begin(), all.end(), [&](const StandingKind& each) {
    return each.plural == kind.plural && each.group_version == kind.group_version;
  });
}

Task<Json> create_together(kube::Client& client, kube::Collection collection, JsonObject object,
                           std::vector<std::pair<kube::Collection, JsonObject>> dependents) {
  Json created;
  bool complete = false;
  const auto create_owner = [&]() -> Task<> { created = co_await client.create(collection, std::move(object)); };
  const auto create_all = [&]() -> Task<> {
    // A create that is under way gets a moment to finish, so that it can be undone.
    co_await stoppable(create_owner(), sleep_for(3s));
    for (auto& [place, dependent] : dependents) {
      dependent["metadata"].as_object()["ownerReferences"] = only(kube::owner_reference(created));
      co_await client.create(place, std::move(dependent));
    }
    complete = true;
  };
  const auto undo = [&]() -> Task<> {
    const Field metadata = Field(created)["metadata"];
    if (!complete && metadata.exists())
      co_await client.remove(collection.path(metadata["name"].text()), {.uid = metadata["uid"].text()});
  };
  co_await finally(blaming_the_input(create_all()), undo(), 15s);
  co_return created;
}

Json merge_patch_between(const Json& from, const Json& to) {
  if (!from.is_object() || !to.is_object()) return to;
  JsonObject patch;
  for (const auto& entry : from.get_object()) patch[entry.key()] = nullptr;
  for (const auto& entry : to.get_object())
    patch[entry.key()] = merge_patch_between(Field(from)[entry.key()].json(), entry.value());
  return patch;
}

Task<Json> update_object(kube::Client& client, kube::Collection collection, JsonObject object) {
  const std::string name = Field(object["metadata"])["name"].text();
  while (true) {
    const Json current = (co_await client.find(collection.path(name))).value_or(nullptr);
    if (current.is_null())
      throw NotFound(fmt::format("there is no {} named \"{}\" to update", Field(object["kind"]).text(), name));
    JsonObject metadata = object["metadata"].as_object();
    metadata["resourceVersion"] = Field(current)["metadata"]["resourceVersion"].text();
    try {
      const JsonObject patch{{"metadata", metadata},
                             {"spec", merge_patch_between(Field(current)["spec"].json(), object["spec"])}};
      co_return co_await blaming_the_input(client.patch(collection.path(name) + "?fieldValidation=Strict", patch));
    } catch (const kube::ApiError& error) {
      if (error.status != 409) throw;
    }
  }
}

Task<> await_operator(kube::Client& client, const StandingKind& kind, Json job) {
  Latch settled;
  const kube::WatchHandlers handlers{.changed =
                                         [&](const Json& object) {
                                           if (kind.read(object, nullptr).reason != not_picked_up) settled.set();
                                         },
                                     .removed = [&](const std::string&, const std::string&) { settled.set(); }};
  co_await race(settled.wait(),
                kube::watch(client, kind.in(client.namespace_name()),
                            {{"fieldSelector", "metadata.name=" + Field(job)["metadata"]["name"].text()}}, handlers));
}

}  // namespace muster
