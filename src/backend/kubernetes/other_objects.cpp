#include "backend/kubernetes/other_objects.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/anchor_object.hpp"
#include "kube/watch.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

JsonObject object_in(const std::string& text) {
  const Json parsed = parse_json(text).value_or(nullptr);
  if (!parsed.is_object() || !Field(parsed)["kind"].exists() || !Field(parsed)["apiVersion"].exists())
    throw InputError("each of a session's objects must be JSON with `apiVersion` and `kind`");
  return parsed.get_object();
}

/// Whether the garbage collector is about to remove it, since an earlier job of the same name was its owner.
bool is_left_over(Field existing, Field wanted) {
  for (const Field owner : wanted["metadata"]["ownerReferences"].items()) {
    const Field earlier = existing["metadata"]["ownerReferences"].find("name", owner["name"].text());
    if (earlier["kind"].text() == owner["kind"].text() && earlier["uid"].text() != owner["uid"].text()) return true;
  }
  return kube::meta_of(existing).deleting;
}

/// Gives the object as it is stored, or null if there was one of its name. That one is left as it is, with a notice
/// unless it belongs to the owner that `object` names.
Task<Json> create_unless_there(kube::Client& client, JsonObject object, kube::Notice notice) {
  const kube::Collection collection = collection_of(object, client.namespace_name());
  const Json wanted = object;
  const kube::Meta meta = kube::meta_of(wanted);
  const std::string named = fmt::format("the {} {}", Field(wanted)["kind"].text(), meta.name);
  std::string caveat;
  while (true) {
    // It is looked for first, since someone who may use it need not have the right or the quota to make it.
    const Json existing = co_await client.look(collection.path(meta.name));
    if (const kube::Meta theirs = kube::meta_of(existing); !existing.is_null()) {
      if (is_left_over(existing, wanted)) {
        if (!co_await with_timeout(1min, kube::await_removal(client, collection, meta.name, theirs.uid)))
          throw Error(named + " is being removed, and has not gone after a minute");
        continue;
      }
      if (!meta.owners.empty() && theirs.is_owned_by(meta.owners.front().uid)) co_return nullptr;
      if (!theirs.owners.empty())
        caveat = fmt::format("; it belongs to another {}, and goes when that does", theirs.owners.front().kind);
      break;
    }
    try {
      co_return co_await client.create(collection, object);
    } catch (const kube::ApiError& error) {
      if (error.status == 400 || error.status == 422)
        throw InputError(fmt::format("the cluster refuses {}: {}", named, error.what()));
      if (error.reason != "AlreadyExists") throw;
    }
    break;
  }
  notice(named + " exists already, so it is used as it is, whatever the file says" + caveat);
  co_return nullptr;
}

}  // namespace

kube::Collection collection_of(const JsonObject& object, const std::string& namespace_name) {
  const std::string kind = lower_case(Field(object.at("kind")).text());
  return {Field(object.at("apiVersion")).text(), kind + (kind.ends_with('s') ? "es" : "s"), namespace_name};
}

std::vector<JsonObject> other_objects(const Ownership& owner, const SessionOptions& options) {
  std::vector<JsonObject> all;
  all.reserve(options.lasting_objects.size() + options.objects.size());
  for (const std::string& text : options.lasting_objects) all.push_back(object_in(text));
  Ownership waiting_owner = owner;
  waiting_owner.blocks_anchor = true;
  for (const std::string& text : options.objects) {
    JsonObject& object = all.emplace_back(object_in(text));
    const kube::Meta meta = kube::meta_of(Json(object));
    object["metadata"] = owned_metadata(waiting_owner, meta.name, meta.labels, meta.annotations);
  }
  return all;
}

Task<std::vector<Json>> create_before(kube::Client& client, std::vector<JsonObject> objects, Task<> next,
                                      kube::Notice notice) {
  std::vector<Json> made;
  bool is_complete = false;
  const auto create_one = [&](JsonObject object) -> Task<> {
    Json created = co_await create_unless_there(client, std::move(object), notice);
    if (!created.is_null()) made.push_back(std::move(created));
  };
  const auto create_all = [&]() -> Task<> {
    // A create that is under way gets a moment to finish, so that it can be undone.
    for (JsonObject& object : objects) co_await stoppable(create_one(std::move(object)), sleep_for(3s));
    co_await next;
    is_complete = true;
  };
  const auto undo = [&]() -> Task<> {
    for (const Json& object : made) {
      const kube::Meta meta = kube::meta_of(object);
      if (!is_complete && meta.owners.empty())
        co_await client.remove(collection_of(object.as_object(), meta.namespace_name).path(meta.name),
                               {.uid = meta.uid});
    }
  };
  co_await finally(create_all(), undo(), 15s);
  co_return made;
}

Task<> create_other_objects(kube::Client& client, Ownership owner, SessionOptions options, kube::Notice notice) {
  const auto nothing = []() -> Task<> { co_return; };
  co_await create_before(client, other_objects(owner, options), nothing(), std::move(notice));
}

}  // namespace muster
