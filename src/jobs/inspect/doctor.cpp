#include "jobs/inspect/doctor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "kinds/registry.hpp"

namespace muster {
namespace {
using Level = Finding::Level;

struct Right {
  std::string_view group;
  std::string_view resource;
  std::string_view verbs;
  std::string_view purpose;
  /// No session runs without it.
  bool essential;
};

constexpr std::array<Right, 8> rights{{
    {"batch", "jobs", "create, get, list, watch, patch, delete", "the anchor, which has the cluster clean up", false},
    {"", "pods", "create, get, list, watch, delete", "replicas", true},
    {"", "pods/log", "get", "their output", true},
    {"", "services", "create, get, list, watch, delete", "their names, and exposed roles", true},
    {"", "pods/exec", "get, create", "reaching their agents", false},
    {"", "pods/portforward", "get, create", "muster forward", false},
    {"", "events", "list, watch", "explaining failed mounts and probes", false},
    {"", "configmaps", "create, get", "the agent's file, and the records of finished jobs", false},
}};

Task<std::vector<std::string>> denied_verbs(kube::Client& client, Right right) {
  const std::vector<std::string> parts = split(right.resource, '/');
  std::vector<std::string> denied;
  for (const std::string& word : split(right.verbs, ',')) {
    const std::string verb(trim(word));
    const JsonObject attributes = json_object({{"namespace", client.namespace_name()},
                                               {"verb", verb},
                                               {"group", std::string(right.group)},
                                               {"resource", parts[0]},
                                               {"subresource", parts.size() > 1 ? parts[1] : ""}});
    const Json review = co_await client.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                                             {{"spec", JsonObject{{"resourceAttributes", attributes}}}});
    if (!Field(review)["status"]["allowed"].is_true()) denied.push_back(verb);
  }
  co_return denied;
}

Task<Finding> examine_right(kube::Client& client, Right right) {
  const std::vector<std::string> denied = co_await denied_verbs(client, right);
  const std::string subject(right.resource);
  if (denied.empty()) co_return Finding{Level::ok, subject, fmt::format("may {}", right.verbs)};
  const std::string lack = fmt::format("may not {}; needed for {}", join(denied, ", "), right.purpose);
  if (right.resource != "jobs") co_return Finding{right.essential ? Level::problem : Level::note, subject, lack, true};
  if (denied.front() != "create" || !(co_await denied_verbs(client, {"", "configmaps", right.verbs})).empty()) {
    co_return Finding{Level::problem, subject, lack, true};
  }
  co_return Finding{Level::note, subject,
                    lack + "; a ConfigMap will stand in, but then a killed muster leaves its session behind", true};
}

Task<Finding> examine_namespace(kube::Client& client) {
  const std::string& name = client.namespace_name();
  try {
    const std::optional<Json> found = co_await client.find(kube::Collection{"v1", "namespaces"}.path(name));
    if (!found) co_return Finding{Level::problem, "namespace", name + " does not exist"};
    const std::string level = kube::meta_of(*found).label("pod-security.kubernetes.io/enforce");
    co_return Finding{Level::ok, "namespace", name + (level.empty() ? "" : ", with the Pod Security level " + level)};
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  co_return Finding{Level::ok, "namespace", name};
}

Task<Finding> examine_operators(kube::Client& client) {
  std::vector<std::string> served;
  for (const Kind& kind : all_kinds()) {
    if (!kind.name.empty() && co_await client.serves(kind.in("")))
      served.push_back(fmt::format("{} ({})", kind.name, kind.group_version));
  }
  co_return Finding{Level::ok, "operators", served.empty() ? "none; sessions need none" : join(served, ", ")};
}

}  // namespace

Task<std::vector<Finding>> examine(kube::Client& client) {
  std::vector<Finding> findings;
  try {
    const Json version = co_await client.get("/version");
    findings.push_back(
        {Level::ok, "cluster",
         fmt::format("Kubernetes {} at {}", Field(version)["gitVersion"].text(), client.config().server.text())});
    findings.push_back(co_await examine_namespace(client));
    for (const Right& right : rights) findings.push_back(co_await examine_right(client, right));
    findings.push_back(co_await examine_operators(client));
  } catch (const Error& error) {
    findings.push_back({Level::problem, "cluster", error.what()});
  }
  co_return findings;
}

JsonArray session_rules(const std::vector<std::string>& needless) {
  JsonArray rules;
  for (const Right& right : rights) {
    if (std::count(needless.begin(), needless.end(), right.resource) > 0) continue;
    rules.emplace_back(JsonObject{{"apiGroups", json_array({std::string(right.group)})},
                                  {"resources", json_array({std::string(right.resource)})},
                                  {"verbs", json_array(split(replace_all(right.verbs, " ", ""), ','))}});
  }
  return rules;
}

std::string smallest_role(const std::string& namespace_name) {
  std::string yaml = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata:\n  name: muster\n";
  if (!namespace_name.empty()) yaml += "  namespace: " + to_json_text(Json(namespace_name)) + "\n";
  yaml += "rules:\n";
  for (const Right& right : rights) {
    yaml += fmt::format("  - apiGroups: [\"{}\"]\n    resources: [{}]  # {}\n    verbs: [{}]\n", right.group,
                        right.resource, right.purpose, right.verbs);
  }
  return yaml;
}

}  // namespace muster
