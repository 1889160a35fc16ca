#include "jobs/notebooks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/submission.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

kube::Collection collection_of(const JsonObject& object, const std::string& namespace_name) {
  const std::string kind = lower_case(Field(object.at("kind")).text());
  return {Field(object.at("apiVersion")).text(), kind + (kind.ends_with('s') ? "es" : "s"), namespace_name};
}

const StandingKind& kind_of_notebook(std::string_view plural) {
  const std::vector<StandingKind>& all = standing_kinds();
  return *std::find_if(all.begin(), all.end(), [&](const StandingKind& kind) { return kind.plural == plural; });
}

/// Null if there is none, or if it may not be seen.
Task<Json> look(kube::Client& client, std::string path) {
  try {
    co_return (co_await client.find(std::move(path))).value_or(nullptr);
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  co_return nullptr;
}

NotFound missing(const kube::Client& client, const std::string& name) {
  return NotFound{fmt::format("there is no notebook named \"{}\" in the namespace {}", name, client.namespace_name())};
}

}  // namespace

Task<NotebookPlace> look_for_notebooks(kube::Client& client) {
  NotebookPlace place{.has_operator = co_await client.serves(kind_of_notebook("notebooks").in(""))};
  for (const char* group : traefik_groups) {
    if (place.traefik_group.empty() && co_await client.serves({group, "ingressroutes"})) place.traefik_group = group;
  }
  co_return place;
}

Task<std::unique_ptr<ClusterJob>> create_notebook(kube::Client& client, NotebookObjects objects, kube::Notice notice) {
  const std::string& place = client.namespace_name();
  const kube::Collection claims{"v1", "persistentvolumeclaims", place};
  const kube::Collection roots = collection_of(objects.root, place);
  Json claim;
  Json root;
  const auto create_claim = [&]() -> Task<> {
    const Json wanted = objects.claim;
    const Field metadata = Field(wanted)["metadata"];
    const std::optional<Json> existing = co_await client.find(claims.path(metadata["name"].text()));
    if (!existing) {
      claim = co_await client.create(claims, objects.claim);
    } else if (Field(*existing)["metadata"]["deletionTimestamp"].exists()) {
      throw NameTaken(
          fmt::format("the claim {} is still being deleted; try again once it is gone", metadata["name"].text()));
    } else if (Field(*existing)["metadata"]["labels"].text_map() == metadata["labels"].text_map()) {
      notice("using the workspace that an earlier notebook of this name has left");
    } else {
      throw InputError(fmt::format(
          "the claim {} exists, and is not this notebook's and owner's; choose another name, or use it with --claim",
          metadata["name"].text()));
    }
  };
  const auto create_all = [&]() -> Task<> {
    if (!objects.claim.empty()) co_await stoppable(create_claim(), sleep_for(3s));
    std::vector<std::pair<kube::Collection, JsonObject>> dependents;
    dependents.reserve(objects.dependents.size());
    for (const JsonObject& object : objects.dependents) dependents.emplace_back(collection_of(object, place), object);
    root = co_await create_together(client, roots, objects.root, std::move(dependents));
  };
  const auto undo = [&]() -> Task<> {
    const Field metadata = Field(claim)["metadata"];
    if (root.is_null() && metadata.exists())
      co_await client.remove(claims.path(metadata["name"].text()), {.uid = metadata["uid"].text()});
  };
  co_await finally(create_all(), undo(), 15s);
  co_return standing_job(client, kind_of_notebook(roots.plural), root);
}

Task<std::unique_ptr<ClusterJob>> set_notebook_running(kube::Client& client, std::string name, bool running) {
  for (const char* plural : {"notebooks", "statefulsets"}) {
    const StandingKind& kind = kind_of_notebook(plural);
    const bool is_own = !kind.selector.empty();
    const std::string path = kind.in(client.namespace_name()).path(name);
    const Json found = co_await look(client, path);
    const Field metadata = Field(found)["metadata"];
    if (!metadata.exists() || (is_own && metadata["labels"][notebook_label].text() != name)) continue;
    const JsonObject note{{notebook_stopped_annotation, running ? Json() : Json(format_time(client.server_time()))}};
    JsonObject changes{{"metadata", JsonObject{{"uid", metadata["uid"].text()}, {"annotations", note}}}};
    if (is_own) changes["spec"] = JsonObject{{"replicas", running ? 1 : 0}};
    co_return standing_job(client, kind, co_await client.patch(path, changes));
  }
  throw missing(client, name);
}

Task<std::string> notebook_token(kube::Client& client, std::string name) {
  const Json secret =
      (co_await client.find(kube::Collection{"v1", "secrets", client.namespace_name()}.path(token_secret_name(name))))
          .value_or(nullptr);
  if (Field(secret)["metadata"]["labels"][notebook_label].text() != name)
    throw NotFound(fmt::format("muster has made no token for a notebook named \"{}\" in the namespace {}", name,
                               client.namespace_name()));
  co_return base64_decode(Field(secret)["data"]["token"].text()).value_or("");
}

Task<NotebookRemains> remove_notebook_remains(kube::Client& client, std::string name, bool workspace_too) {
  const std::string& place = client.namespace_name();
  std::vector<std::string> paths{kube::Collection{"networking.k8s.io/v1", "ingresses", place}.path(name),
                                 kube::Collection{"v1", "services", place}.path(name),
                                 kube::Collection{"v1", "secrets", place}.path(token_secret_name(name))};
  for (const char* group : traefik_groups) paths.push_back(kube::Collection{group, "ingressroutes", place}.path(name));
  if (workspace_too)
    paths.push_back(kube::Collection{"v1", "persistentvolumeclaims", place}.path(workspace_claim_name(name)));
  NotebookRemains found;
  for (const std::string& path : paths) {
    const Json object = co_await look(client, path);
    const Field metadata = Field(object)["metadata"];
    const std::vector<Field> routes = Field(object)["spec"]["routes"].items();
    // Submarine's routes have neither label nor owner.
    const bool from_submarine =
        routes.size() == 1 && routes[0]["match"].text() == fmt::format("PathPrefix(`{}`)", notebook_path(place, name));
    if (metadata["labels"][notebook_label].text() != name && !from_submarine) continue;
    found.any = true;
    found.workspace = contains(path, "/persistentvolumeclaims/");
    co_await client.remove(path, {.uid = metadata["uid"].text()});
  }
  co_return found;
}

}  // namespace muster
