#include "jobs/inspect/doctor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "kinds/registry.hpp"
#include "kube/diagnosis.hpp"
#include "kube/queues.hpp"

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

std::vector<Right> queue_rights(Queue::System system) {
  if (system == Queue::System::none) return {};
  if (system == Queue::System::volcano)
    return {{"scheduling.volcano.sh", "podgroups", "create, get, delete", "Volcano's queues", true}};
  return {{"", "pods", "patch", "replacing one pod without queueing again", false},
          {"kueue.x-k8s.io", "workloads", "get", "the queue's reason", false},
          {"visibility.kueue.x-k8s.io", "localqueues/pendingworkloads", "get", "the position in the queue", false}};
}

JsonObject rule_for(const Right& right) {
  return {{"apiGroups", json_array({std::string(right.group)})},
          {"resources", json_array({std::string(right.resource)})},
          {"verbs", json_array(split(replace_all(right.verbs, " ", ""), ','))}};
}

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

Task<Finding> examine_queues(kube::Client& client) {
  std::vector<std::string> systems;
  for (const Queue::System system : {Queue::System::kueue, Queue::System::volcano}) {
    const bool is_kueue = system == Queue::System::kueue;
    if (is_kueue ? (co_await kube::kueue_version(client)).empty() : !co_await client.serves(kube::pod_groups("")))
      continue;
    const std::optional<std::vector<std::string>> names = co_await kube::queue_names(client, system);
    std::string found = names ? join(*names, ", ") : "they may not be listed";
    if (found.empty()) found = "none for this namespace";
    systems.push_back(fmt::format("{}: {}", is_kueue ? "Kueue" : "Volcano", found));
  }
  co_return Finding{Level::ok, "queues",
                    systems.empty() ? "none; the cluster has neither Kueue nor Volcano" : join(systems, "; ")};
}

Task<Finding> examine_mesh(kube::Client& client) {
  const kube::Meta place =
      kube::meta_of(co_await client.look(kube::Collection{"v1", "namespaces"}.path(client.namespace_name())));
  if (place.label("istio-injection") == "enabled" || place.labels.contains("istio.io/rev"))
    co_return Finding{Level::note, "mesh", kube::about_istio};
  if (place.annotation("linkerd.io/inject") == "enabled")
    co_return Finding{Level::note, "mesh",
                      "Linkerd adds its proxy to the pods; the annotation linkerd.io/inject=disabled leaves the mesh"};
  co_return Finding{Level::ok, "mesh",
                    place.uid.empty() ? "unknown, since the namespace cannot be read"
                                      : "no label or annotation of the namespace asks for one"};
}

Task<Finding> examine_operators(kube::Client& client) {
  std::vector<std::string> served;
  for (const Kind& kind : all_kinds()) {
    if (!kind.name.empty() && kind.selector.empty() && co_await client.serves(kind.in("")))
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
    findings.push_back(co_await examine_queues(client));
    findings.push_back(co_await examine_mesh(client));
  } catch (const Error& error) {
    findings.push_back({Level::problem, "cluster", error.what()});
  }
  co_return findings;
}

JsonArray session_rules(const std::vector<std::string>& needless) {
  JsonArray rules;
  for (const Right& right : rights) {
    if (std::count(needless.begin(), needless.end(), right.resource) == 0) rules.emplace_back(rule_for(right));
  }
  return rules;
}

Task<JsonArray> granted_queue_rules(kube::Client& client, Queue::System system) {
  JsonArray rules;
  for (const Right& right : queue_rights(system)) {
    if ((co_await denied_verbs(client, right)).empty()) rules.emplace_back(rule_for(right));
  }
  co_return rules;
}

Task<std::vector<Finding>> examine_queue_rights(kube::Client& client, Queue::System system) {
  std::vector<Finding> findings;
  for (const Right& right : queue_rights(system)) {
    Finding finding = co_await examine_right(client, right);
    // The smallest Role does not have these.
    if (std::exchange(finding.lacks_rights, false)) findings.push_back(std::move(finding));
  }
  co_return findings;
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
