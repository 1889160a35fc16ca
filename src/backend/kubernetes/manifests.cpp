#include "backend/kubernetes/manifests.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kube/pod.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/pod_fields.hpp"
#include "plan/quantity.hpp"
#include "plan/queue.hpp"
#include "plan/remote_shell.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr const char* workspace_volume = "muster-workspace";
constexpr const char* remote_shell_volume = "muster-rsh";
constexpr const char* remote_shell_annotation = "muster/rsh";

std::int64_t whole_seconds(Duration duration) { return std::chrono::ceil<std::chrono::seconds>(duration).count(); }

/// Stands for a `$` that Kubernetes is meant to see. No command or variable can hold it otherwise.
constexpr std::string_view live_dollar("\0", 1);

/// Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`.
std::string literal(std::string_view text) { return replace_all(replace_all(text, "$", "$$"), live_dollar, "$"); }

JsonArray literal(const std::vector<std::string>& words) {
  JsonArray array;
  for (const std::string& word : words) array.emplace_back(literal(word));
  return array;
}

void set_unless_empty(JsonObject& object, std::string_view key, Json value) {
  const bool empty = value.is_null() || value == "" || value == JsonObject() || value == JsonArray();
  if (!empty) object[key] = std::move(value);
}

std::vector<Volume> volumes_of(const RoleSpec& role) {
  std::vector<Volume> volumes = role.volumes;
  volumes.push_back({.name = workspace_volume, .path = pod_workspace});
  const auto is_shared_memory = [](const Volume& volume) { return volume.path.starts_with(shared_memory_path); };
  const bool has_own = std::any_of(volumes.begin(), volumes.end(), is_shared_memory) ||
                       contains(role.pod.overlay, shared_memory_path) || contains(role.pod.overlay, "\"hostIPC\":true");
  if (count_gpus(role.main.resources.limits) > 0 && !has_own)
    volumes.push_back({.name = "muster-shm", .kind = Volume::Kind::memory, .path = shared_memory_path});
  return volumes;
}

Json value_from(const StoredValue& stored) {
  if (stored.kind == StoredValue::Kind::value_from) return parse_json(stored.object).value_or(nullptr);
  const char* form = stored.kind == StoredValue::Kind::secret ? "secretKeyRef" : "configMapKeyRef";
  return JsonObject{{form, json_object({{"name", stored.object}, {"key", stored.key}})}};
}

std::vector<std::string> evaluated(const ReplicaRequest& request, const std::vector<Value>& words) {
  std::vector<std::string> texts;
  texts.reserve(words.size());
  for (const Value& word : words) texts.push_back(request.evaluate(word));
  return texts;
}

JsonObject container_manifest(const ReplicaRequest& request, const Container& container, const Command& command) {
  const RoleSpec& role = request.role;
  JsonArray env;
  // These come first, since a value can use only the variables before it.
  for (const auto& [name, stored] : container.stored_env)
    env.emplace_back(JsonObject{{"name", name}, {"valueFrom", value_from(stored)}});
  for (const auto& [name, value] : command.env) {
    if (std::count(container.private_env.begin(), container.private_env.end(), name) == 0)
      env.emplace_back(JsonObject{{"name", name}, {"value", literal(value)}});
  }
  JsonArray mounts;
  for (const Volume& volume : volumes_of(role)) mounts.emplace_back(volume_mount(volume));
  JsonObject resources;
  set_unless_empty(resources, "requests", json_object(container.resources.requests));
  set_unless_empty(resources, "limits", json_object(container.resources.limits));
  const bool own_image = !container.image.empty();
  JsonObject manifest{{"name", container.name.empty() ? role.name : container.name},
                      {"image", own_image ? container.image : role.main.image},
                      {"volumeMounts", mounts}};
  set_unless_empty(manifest, "command", literal(command.argv));
  if (container.args) set_unless_empty(manifest, "args", literal(evaluated(request, *container.args)));
  set_unless_empty(manifest, "env", env);
  set_unless_empty(manifest, "workingDir", Json(command.workdir));
  set_unless_empty(manifest, "resources", resources);
  set_unless_empty(manifest, "imagePullPolicy",
                   Json(own_image || !container.pull_policy.empty() ? container.pull_policy : role.main.pull_policy));
  return manifest;
}

/// It is a start-up probe, because those stop once they have passed. The session's own timeout is its limit.
JsonObject probe_manifest(const ReplicaRequest& request, const Probe& probe) {
  JsonObject manifest{{"periodSeconds", 1}, {"timeoutSeconds", 10}, {"failureThreshold", kube::endless_probe_failures}};
  if (probe.kind == Probe::Kind::exec) {
    manifest["exec"] = JsonObject{{"command", literal(evaluated(request, probe.command))}};
    return manifest;
  }
  JsonObject target{{"port", request.role.ports.at(probe.port)}};
  if (probe.kind == Probe::Kind::http) target["path"] = probe.path;
  manifest[probe.kind == Probe::Kind::http ? "httpGet" : "tcpSocket"] = target;
  return manifest;
}

JsonObject main_manifest(const ReplicaRequest& request) {
  const RoleSpec& role = request.role;
  JsonObject manifest = container_manifest(request, role.main, command_of(request, role.main));
  if (role.remote_shell)
    manifest["volumeMounts"].as_array().emplace_back(
        json_object({{"name", remote_shell_volume}, {"mountPath", remote_shell_folder}}));
  JsonArray ports;
  for (const auto& [name, number] : role.ports) ports.emplace_back(JsonObject{{"containerPort", number}});
  set_unless_empty(manifest, "ports", ports);
  if (role.ready && role.ready->kind != Probe::Kind::log)
    manifest["startupProbe"] = probe_manifest(request, *role.ready);
  return manifest;
}

JsonObject keeper_manifest(const ReplicaRequest& request) {
  const RoleSpec& role = request.role;
  Container keeper{.name = keeper_container};
  // Under a quota every container must state its needs.
  if (!role.main.resources.requests.empty() || !role.main.resources.limits.empty()) {
    keeper.resources = {{{"cpu", "10m"}, {"memory", "16Mi"}}, {{"cpu", "1"}, {"memory", "128Mi"}}};
  }
  return container_manifest(request, keeper, {});
}

void add_placement(JsonObject& spec, const PodOptions& pod) {
  JsonArray secrets;
  for (const std::string& secret : pod.pull_secrets) secrets.emplace_back(json_object({{"name", secret}}));
  set_unless_empty(spec, "imagePullSecrets", secrets);
  set_unless_empty(spec, "nodeSelector", json_object(pod.node_selector));
  set_unless_empty(spec, "serviceAccountName", Json(pod.service_account));
  set_unless_empty(spec, "tolerations", parse_json(pod.tolerations).value_or(nullptr));
  if (!pod.exclude_nodes.empty()) spec["affinity"] = avoid_nodes(pod.exclude_nodes);
}

}  // namespace

JsonObject owned_metadata(const Ownership& owner, const std::string& name, Labels labels, Labels annotations) {
  labels.merge(without_queue_labels(owner.labels));
  annotations.insert(owner.annotations.begin(), owner.annotations.end());
  labels[label::session] = owner.session;
  JsonObject result{{"name", name}};
  if (!labels.contains(label::kind)) {
    labels[label::anchor] = owner.anchor_uid;
    result["ownerReferences"].emplace_array().emplace_back(
        JsonObject{{"apiVersion", owner.anchor_is_job ? "batch/v1" : "v1"},
                   {"kind", owner.anchor_is_job ? "Job" : "ConfigMap"},
                   {"name", owner.session},
                   {"uid", owner.anchor_uid},
                   {"blockOwnerDeletion", owner.blocks_anchor}});
  }
  set_unless_empty(result, "namespace", Json(owner.namespace_name));
  set_unless_empty(result, "labels", json_object(labels));
  set_unless_empty(result, "annotations", json_object(annotations));
  return result;
}

Labels with_disruption_guards(const Ownership& owner, Labels annotations) {
  annotations.insert(owner.annotations.begin(), owner.annotations.end());
  annotations.insert(
      {{"karpenter.sh/do-not-disrupt", "true"}, {"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"}});
  return annotations;
}

Labels lendable(Labels labels) {
  std::erase_if(labels, [](const auto& entry) {
    const std::string& key = entry.first;
    // These say which job a pod is part of, and an operator or a Service would take their bearer for one of its own.
    constexpr std::array families{
        "muster/",   "batch.kubernetes.io/",        "training.kubeflow.org/", "trainer.kubeflow.org/",
        "spark-",    "sparkoperator.k8s.io/",       "jobset.sigs.k8s.io/",    "ray.io/",
        "dask.org/", "leaderworkerset.sigs.k8s.io/"};
    return key == "job-name" || key == "controller-uid" ||
           std::any_of(families.begin(), families.end(), [&](const char* family) { return key.starts_with(family); });
  });
  return without_queue_labels(std::move(labels));
}

Likeness likeness_of(const Plan& plan) {
  Likeness likeness;
  if (!plan.roles.empty()) likeness = {plan.roles.front().main.image, plan.roles.front().pod.labels};
  likeness.labels.insert(plan.labels.begin(), plan.labels.end());
  likeness.labels = lendable(std::move(likeness.labels));
  return likeness;
}

std::string variable_in_pod(const std::string& name) { return fmt::format("{}({})", live_dollar, name); }

JsonObject anchor_manifest(const Ownership& owner, Duration lease, const Labels& annotations) {
  Labels labels = owner.likeness.labels;
  labels[label::kind] = "anchor";
  JsonObject anchor{{"apiVersion", owner.anchor_is_job ? "batch/v1" : "v1"},
                    {"kind", owner.anchor_is_job ? "Job" : "ConfigMap"},
                    {"metadata", owned_metadata(owner, owner.session, labels, annotations)}};
  set_unless_empty(anchor["metadata"].as_object(), "ownerReferences", owner.anchor_owners);
  if (owner.anchor_is_job) anchor["spec"] = podless_job_spec(lease + 1s, owner.likeness);
  return anchor;
}

JsonObject podless_job_spec(Duration lifetime, const Likeness& likeness) {
  const JsonObject little = json_object({{"cpu", "10m"}, {"memory", "16Mi"}});
  JsonObject never_run{
      {"restartPolicy", "Never"},
      {"containers", only(JsonObject{{"name", "never-run"},
                                     {"image", likeness.image.empty() ? "registry.k8s.io/pause:3.10" : likeness.image},
                                     {"resources", JsonObject{{"requests", little}, {"limits", little}}}})}};
  restrict_pod(never_run);
  JsonObject pod{{"spec", never_run}};
  if (!likeness.labels.empty()) pod["metadata"] = JsonObject{{"labels", json_object(likeness.labels)}};
  return {{"parallelism", 0},
          {"ttlSecondsAfterFinished", 0},
          {"activeDeadlineSeconds", whole_seconds(lifetime)},
          {"template", pod}};
}

JsonObject headless_service_manifest(const Ownership& owner) {
  return {{"apiVersion", "v1"},
          {"kind", "Service"},
          {"metadata", owned_metadata(owner, owner.session, {}, {})},
          {"spec", JsonObject{{"clusterIP", "None"},
                              {"publishNotReadyAddresses", true},
                              {"selector", json_object({{label::anchor, owner.anchor_uid}})}}}};
}

JsonObject exposed_service_manifest(const Ownership& owner, const ServicePlan& service) {
  const Exposure& exposure = service.exposure;
  JsonArray ports;
  for (const auto& [name, number] : service.ports) ports.emplace_back(JsonObject{{"name", name}, {"port", number}});
  Labels selector{{label::anchor, owner.anchor_uid}, {label::role, service.role}};
  if (service.replica) selector[label::index] = std::to_string(*service.replica);
  JsonObject spec{{"type", exposure.type}, {"ports", ports}, {"selector", json_object(selector)}};
  if (exposure.type == "Headless") {
    spec["type"] = "ClusterIP";
    spec["clusterIP"] = "None";
  }
  if (exposure.unready) spec["publishNotReadyAddresses"] = true;
  Labels labels = exposure.labels;
  labels[label::role] = service.role;
  return {{"apiVersion", "v1"},
          {"kind", "Service"},
          {"metadata", owned_metadata(owner, service.name, labels, exposure.annotations)},
          {"spec", spec}};
}

JsonObject agent_config_map_manifest(const Ownership& owner, const std::string& name, std::string_view file) {
  return {{"apiVersion", "v1"},
          {"kind", "ConfigMap"},
          {"metadata", owned_metadata(owner, name, {}, {})},
          {"immutable", true},
          {"binaryData", json_object({{"agent", base64_encode(file)}})}};
}

PodManifest pod_manifest(const Ownership& owner, const ReplicaRequest& request, const AgentSetup& agent) {
  const RoleSpec& role = request.role;
  const std::string name = pod_name(owner.session, role, request.index);
  JsonArray init;
  for (const Container& step : role.init)
    init.emplace_back(container_manifest(request, step, command_of(request, step)));
  JsonArray containers;
  containers.emplace_back(main_manifest(request));
  for (const Container& sidecar : role.sidecars)
    containers.emplace_back(container_manifest(request, sidecar, command_of(request, sidecar)));
  if (needs_keeper(role)) containers.emplace_back(keeper_manifest(request));
  JsonArray volumes;
  for (const Volume& volume : volumes_of(role)) volumes.emplace_back(pod_volume(volume));

  Labels annotations = with_disruption_guards(owner, role.pod.annotations);
  if (role.remote_shell) {
    annotations[remote_shell_annotation] = remote_shell_script;
    JsonArray items;
    for (const char* file : {"rsh", "mpi-rsh", "ssh"})
      items.emplace_back(annotation_file(file, remote_shell_annotation));
    volumes.emplace_back(JsonObject{{"name", remote_shell_volume}, {"downwardAPI", JsonObject{{"items", items}}}});
  }

  // With a shared process namespace the program is not PID 1, which would ignore TERM and have to reap orphans.
  JsonObject spec{{"restartPolicy", "Never"},
                  {"hostname", name},
                  {"subdomain", owner.session},
                  {"shareProcessNamespace", true},
                  {"enableServiceLinks", false},
                  {"terminationGracePeriodSeconds", std::max<std::int64_t>(1, whole_seconds(role.stop.grace))},
                  {"containers", containers},
                  {"volumes", volumes}};
  set_unless_empty(spec, "initContainers", init);
  add_placement(spec, role.pod);
  if (role.pod.run_as_user) spec["securityContext"] = JsonObject{{"runAsUser", *role.pod.run_as_user}};
  Json merged = std::move(spec);
  merge_overlay(merged, placement(role.pod.together, role.pod.spread,
                                  {{label::anchor, owner.anchor_uid}, {label::role, role.name}}));
  if (const std::optional<Json> overlay = parse_json(role.pod.overlay)) merge_overlay(merged, *overlay);
  const PodShape shape = add_agent(merged.as_object(), request, agent);
  for (const auto& [host, address] : shape.writes_hosts ? Labels() : request.hosts) {
    append(merged.as_object(), "hostAliases", JsonObject{{"ip", address}, {"hostnames", json_array({host})}});
  }
  annotations[note_annotation] = to_text({agent.way, agent.token, shape, request.restarts, agent.design});
  if (shape.is_wrapped || agent.way.arrival == AgentWay::Arrival::mounted)
    annotations[agent_annotation] = shape.is_wrapped ? "resident" : "mounted";

  Labels labels = role.pod.labels;
  if (request.index == 0) labels.insert(role.pod.labels_of_first.begin(), role.pod.labels_of_first.end());
  for (const auto& [key, value] : role.pod.replica_labels) labels[key] = request.evaluate(value);
  for (const auto& [key, value] : role.pod.replica_annotations) annotations[key] = request.evaluate(value);
  if (const std::string& key = role.pod.uid_key; !key.empty()) labels[key] = annotations[key] = owner.anchor_uid;
  labels.insert(owner.labels.begin(), owner.labels.end());
  labels[label::role] = role.name;
  labels[label::index] = std::to_string(request.index);
  annotations[main_container_annotation] = main_container_name(role);
  // Recipes name their own setting, so a role without one comes from a session file.
  if (role.main.resources.limits.contains("memory")) annotations.emplace(memory_setting_annotation, "resources.memory");
  JsonObject ports;
  for (const auto& [port, number] : role.ports) ports[port] = number;
  if (!ports.empty()) annotations[ports_annotation] = to_json_text(ports);
  return {{{"apiVersion", "v1"},
           {"kind", "Pod"},
           {"metadata", owned_metadata(owner, name, labels, annotations)},
           {"spec", merged}},
          shape};
}

}  // namespace muster
