#include "jobs/detached/coordinator_pod.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/detached/layout.hpp"
#include "jobs/inspect/doctor.hpp"
#include "plan/names.hpp"
#include "plan/pod_fields.hpp"
#include "plan/queue.hpp"
#include "process/agent_files.hpp"

namespace muster::detached {
namespace {

constexpr const char* rbac = "rbac.authorization.k8s.io";
/// Kubernetes' own five minutes would use up half of the usual lease.
constexpr int seconds_on_a_lost_node = 60;

JsonArray rules_for(const Plan& plan) {
  // A coordinator in a pod connects to its agents directly. It needs exec where a NetworkPolicy forbids that, and then
  // only for what cannot do without an agent.
  const auto reaches_in = [](const RoleSpec& each) {
    return !each.files.empty() || !each.collect.empty() || each.remote_shell;
  };
  const auto in_a_pod = [](const TaskSpec& task) { return task.place != TaskSpec::Place::coordinator; };
  std::vector<std::string> needless{"pods/portforward"};
  if (std::none_of(plan.roles.begin(), plan.roles.end(), reaches_in) &&
      std::none_of(plan.tasks.begin(), plan.tasks.end(), in_a_pod))
    needless.emplace_back("pods/exec");
  return session_rules(needless);
}

JsonObject manifest(const Ownership& owner, const std::string& api, const char* kind, JsonObject fields,
                    Labels labels = {}, Labels annotations = {}) {
  fields.insert(
      {{"apiVersion", api},
       {"kind", kind},
       {"metadata", owned_metadata(owner, pod_name(owner.session), std::move(labels), std::move(annotations))}});
  return fields;
}

void mount(JsonObject& container, const char* volume, const char* path) {
  append(container, "volumeMounts", json_object({{"name", volume}, {"mountPath", path}}));
}

JsonObject container_of(const CoordinatorPod& pod, const char* name) {
  JsonObject container{{"name", name},
                       {"image", pod.image},
                       {"resources", JsonObject{{"requests", json_object({{"cpu", "10m"}, {"memory", "64Mi"}})},
                                                {"limits", json_object({{"cpu", "1"}, {"memory", "1Gi"}})}}}};
  if (!pod.pull_policy.empty()) container["imagePullPolicy"] = pod.pull_policy;
  // A job's image may have a folder of its own that only its own user can enter.
  if (!pod.command.empty()) container["workingDir"] = "/tmp";
  mount(container, "scratch", "/tmp");
  return container;
}

JsonObject main_container(const CoordinatorPod& pod) {
  JsonObject container = container_of(pod, role);
  if (!pod.command.empty()) container["command"] = json_array(pod.command);
  container["args"] = json_array({"coordinate", "-o", "json"});
  container["env"] = env_list({{"MUSTER_STATE_DIR", state_folder}});
  if (pod.has_kit) append(container, "args", "--kit");
  if (!pod.has_kit) mount(container, "order", secret_folder);
  if (!pod.claim.empty()) mount(container, "store", claim_folder);
  return container;
}

JsonObject receiver_container(const CoordinatorPod& pod) {
  JsonObject container = container_of(pod, receiver);
  const std::string socket = fmt::format("--socket={}", receiver_socket);
  if (pod.command.empty()) {
    container["args"] = json_array({"agent", "run", socket});
    return container;
  }
  container["command"] = json_array({agent_path, "run", socket});
  mount(container, "agent", "/muster-agent");
  mount(container, "scratch", agent_run_folder);
  return container;
}

/// Where the agent can start muster itself, the pod needs no init container, and starts that much sooner.
void add_revival(JsonObject& spec, const CoordinatorPod& pod, std::vector<std::string> words) {
  if (pod.command.empty()) {
    JsonObject container = container_of(pod, receiver);
    words.insert(words.begin(), "agent");
    container["args"] = json_array(words);
    mount(container, "key", kit_key_folder);
    spec["initContainers"] = only(std::move(container));
    return;
  }
  JsonObject& main = spec["containers"].as_array().front().as_object();
  words.insert(words.begin(), agent_path);
  words.emplace_back("--");
  words.insert(words.end(), pod.command.begin(), pod.command.end());
  main["command"] = json_array(words);
  mount(main, "key", kit_key_folder);
  mount(main, "agent", "/muster-agent");
  mount(main, "scratch", agent_run_folder);
}

/// `revival` is empty for the first pod, which gets its kit from the client.
JsonObject spec_of(const Ownership& owner, const CoordinatorPod& pod, const std::vector<std::string>& revival) {
  const std::string name = pod_name(owner.session);
  JsonObject spec{{"restartPolicy", "Never"},
                  {"serviceAccountName", name},
                  {"enableServiceLinks", false},
                  {"terminationGracePeriodSeconds", 5},
                  {"containers", only(main_container(pod))}};
  const auto add_volume = [&](const char* volume, const char* kind, JsonObject source) {
    append(spec, "volumes", JsonObject{{"name", volume}, {kind, std::move(source)}});
  };
  add_volume("scratch", "emptyDir", {});
  if (pod.has_kit && revival.empty()) spec["initContainers"] = only(receiver_container(pod));
  if (!revival.empty()) {
    add_revival(spec, pod, revival);
    add_volume("key", "secret", json_object({{"secretName", name}}));
  }
  for (const char* taint : {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}) {
    append(spec, "tolerations",
           JsonObject{{"key", taint},
                      {"operator", "Exists"},
                      {"effect", "NoExecute"},
                      {"tolerationSeconds", seconds_on_a_lost_node}});
  }
  if (!pod.has_kit) add_volume("order", "secret", json_object({{"secretName", name}}));
  if (!pod.claim.empty()) add_volume("store", "persistentVolumeClaim", json_object({{"claimName", pod.claim}}));
  if (!pod.command.empty()) {
    add_volume("agent", "configMap", {{"name", name}, {"defaultMode", 0555}});
    spec["nodeSelector"] = json_object({{architecture_label, own_architecture()}});
  }
  for (const std::string& secret : pod.pull_secrets) append(spec, "imagePullSecrets", json_object({{"name", secret}}));
  if (!pod.priority_class.empty()) spec["priorityClassName"] = pod.priority_class;
  if (pod.user) spec["securityContext"] = JsonObject{{"runAsUser", *pod.user}};
  if (pod.is_restricted) restrict_pod(spec);
  // A new disk belongs to root, so nobody else could write to it.
  if (pod.is_restricted && !pod.claim.empty())
    spec["securityContext"].as_object().insert(
        {{"fsGroup", unprivileged_user}, {"fsGroupChangePolicy", "OnRootMismatch"}});
  return spec;
}

}  // namespace

JobImage image_of(const Plan& plan) {
  if (plan.roles.empty()) return {};
  const RoleSpec& first = plan.roles.front();
  const Json pod = muster::pod_manifest({plan.name}, {first, 0, [](const Value&) { return std::string(); }},
                                        {.way = {AgentWay::Arrival::none}})
                       .object;
  const Field spec = Field(pod)["spec"];
  const Field main = spec["containers"].find("name", main_container_name(first));
  JobImage found{.image = main["image"].text(),
                 .pull_policy = main["imagePullPolicy"].text(),
                 .service_account = spec["serviceAccountName"].text(),
                 .architecture = spec["nodeSelector"][architecture_label].text()};
  for (const Field secret : spec["imagePullSecrets"].items()) found.pull_secrets.push_back(secret["name"].text());
  for (const Field user : {spec["securityContext"]["runAsUser"], main["securityContext"]["runAsUser"]}) {
    if (user.exists()) found.user = static_cast<int>(user.integer());
  }
  return found;
}

void join_queue(CoordinatorPod& pod, const Plan& plan, const std::string& queue) {
  pod.queue_labels[kueue_queue] = queue;
  if (plan.roles.empty()) return;
  const PodOptions& first = plan.roles.front().pod;
  const std::string priority = std::string(kueue_prefix) + "priority-class";
  for (const Labels* labels : {&first.labels, &plan.labels}) {
    if (labels->contains(priority)) pod.queue_labels.emplace(priority, labels->at(priority));
  }
  const Json overlay = parse_json(first.overlay).value_or(nullptr);
  pod.priority_class = Field(overlay)["priorityClassName"].text();
}

std::string pod_name(const std::string& session) { return replica_name(fmt::format("{}-{}", session, role), 0); }

std::vector<JsonObject> account_manifests(const Ownership& owner, const Plan& plan, const CoordinatorPod& pod) {
  JsonArray rules = rules_for(plan);
  rules.insert(rules.end(), pod.queue_rules.begin(), pod.queue_rules.end());
  const std::string api = fmt::format("{}/v1", rbac);
  const std::string name = pod_name(owner.session);
  return {manifest(owner, "v1", "ServiceAccount", {}), manifest(owner, api, "Role", {{"rules", rules}}),
          manifest(owner, api, "RoleBinding",
                   {{"roleRef", json_object({{"apiGroup", rbac}, {"kind", "Role"}, {"name", name}})},
                    {"subjects", only(json_object({{"kind", "ServiceAccount"}, {"name", name}}))}})};
}

JsonObject secret_manifest(const Ownership& owner, const Labels& data) {
  return manifest(owner, "v1", "Secret", {{"data", json_object(data)}});
}

JsonObject pod_manifest(const Ownership& owner, const CoordinatorPod& pod) {
  Labels labels{{label::role, role}, {label::index, "0"}, {label::coordinator, "true"}};
  labels.insert(pod.queue_labels.begin(), pod.queue_labels.end());
  const Labels notes{{main_container_annotation, role},
                     {control_annotation, "1"},
                     {helper_annotation, to_json_text(json_object(owner.likeness.labels))}};
  return manifest(owner, "v1", "Pod", {{"spec", spec_of(owner, pod, {})}}, labels,
                  with_disruption_guards(owner, notes));
}

bool is_replaceable(const kube::Meta& pod) {
  return std::any_of(pod.owners.begin(), pod.owners.end(),
                     [](const kube::Owner& owner) { return owner.kind == "ReplicaSet"; });
}

JsonObject replica_set_manifest(const Ownership& owner, const CoordinatorPod& pod, const Plan& plan,
                                const Labels& digests) {
  std::vector<std::string> revival;
  if (pod.has_kit) {
    revival = {"revive", fmt::format("--key-file={}/{}", kit_key_folder, kit_key),
               fmt::format("--into={}", kit_folder)};
    for (const auto& [place, digest] : digests) revival.push_back(fmt::format("--digest={}:{}", place, digest));
    for (const machine::MemberId& id : Coordinator::spare_keepers(plan)) {
      const RoleSpec& keeper = *find_role(plan, id.unit);
      revival.push_back(fmt::format("--from={}:{}", pod_host(plan.name, keeper, id.index), agent_port_for(keeper)));
    }
  }
  JsonObject spec = spec_of(owner, pod, revival);
  spec["restartPolicy"] = "Always";  // A ReplicaSet allows no other.
  JsonObject first = pod_manifest(owner, pod).at("metadata").as_object();
  const JsonObject metadata{{"labels", first["labels"]}, {"annotations", first["annotations"]}};
  const Labels selector{{label::anchor, owner.anchor_uid}, {label::coordinator, "true"}};
  return manifest(owner, "apps/v1", "ReplicaSet",
                  {{"spec", JsonObject{{"replicas", 1},
                                       {"selector", JsonObject{{"matchLabels", json_object(selector)}}},
                                       {"template", JsonObject{{"metadata", metadata}, {"spec", std::move(spec)}}}}}});
}

}  // namespace muster::detached
