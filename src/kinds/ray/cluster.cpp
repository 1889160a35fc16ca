// The recipe of a RayCluster.

#include <fmt/core.h>

#include <algorithm>

#include "kinds/ray/recipe.hpp"
#include "kinds/ray/start_command.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

struct RayPort {
  const char* name;
  /// The key in `rayStartParams` that sets it.
  const char* param;
  int number;
  bool is_only_the_heads;
};

constexpr std::array ray_ports{
    RayPort{"gcs-server", "port", 6379, true}, RayPort{"dashboard", "dashboard-port", 8265, true},
    RayPort{"client", "ray-client-server-port", 10001, true}, RayPort{"metrics", "metrics-export-port", 8080, false},
    RayPort{"agent", "dashboard-agent-listen-port", 52365, false}};

constexpr const char* mode_variable = "RAY_AUTH_MODE";
constexpr const char* token_variable = "RAY_AUTH_TOKEN";
/// `ray start` prints this once the node has joined.
constexpr const char* started_line = "Ray runtime started";

std::string service_of(const JobDraft& draft) { return draft.job.name + "-head-svc"; }

std::string head_host(const JobDraft& draft) {
  return draft.host(fmt::format("{}.{}.svc.cluster.local", service_of(draft), draft.place.namespace_name));
}

Variables own_params(const JobDraft& draft, bool is_head, const Value& address) {
  Variables params;
  if (is_head) params["dashboard-host"] = draft.place.local ? "127.0.0.1" : "0.0.0.0";
  if (!is_head) params["address"] = address;
  // Ray's usual range for its worker processes may hold the ports that muster has chosen. With 0 it takes any.
  if (draft.place.local) params["min-worker-port"] = params["max-worker-port"] = "0";
  // Workers that start together in one folder take the same names for their sockets. A workspace's path is too long.
  if (draft.place.local && !is_head)
    params["temp-dir"] = Value::join({"/tmp/ray/", Reference{.kind = Reference::Kind::port, .name = "agent"}});
  for (const RayPort& port : ray_ports) {
    // On this machine all nodes need ports of their own.
    if (port.is_only_the_heads && !(is_head && draft.place.local)) continue;
    params[port.param] = Reference{.kind = Reference::Kind::port, .name = port.name};
  }
  return params;
}

Injection injection_for(const JobDraft& draft, const Cursor& group, const std::string& name) {
  const std::string& cluster = draft.job.name;
  const bool is_head = !group["groupName"];
  const std::string type = is_head ? "head" : "worker";
  const std::string group_name = group["groupName"].text_or("headgroup");
  const Reference port{Reference::Kind::port, "head", 0, "gcs-server"};
  const Value address = Value::join({is_head ? "127.0.0.1" : head_host(draft), port}, ":");
  const std::string prefix = is_head ? cluster + "-head" : fmt::format("{}-{}-worker", cluster, name);
  Injection injection{
      .env = {{"RAY_CLUSTER_NAME", cluster},
              {"RAY_CLUSTER_NAMESPACE", draft.place.namespace_name},
              {"RAY_CLOUD_INSTANCE_ID", Value::join({prefix, Reference{Reference::Kind::index}}, "-")},
              {"RAY_NODE_TYPE_NAME", group_name},
              {"KUBERAY_GEN_RAY_START_CMD",
               ray_start_command(group, is_head, own_params(draft, is_head, address), draft.place.local)}},
      .default_env = {{"RAY_PORT", port},
                      {"RAY_ADDRESS", address},
                      // All of a node's processes get the stop signal together, so nothing would be left to drain it.
                      {"RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "0"}},
      .pod = {.prefix = prefix, .labels = group["labels"].text_map()}};
  if (!draft.place.local) injection.default_env["RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE"] = "1";
  if (!is_head) injection.env.insert({{"FQ_RAY_IP", head_host(draft)}, {"RAY_IP", draft.host(service_of(draft))}});
  if (!is_head && count_at(group["numOfHosts"], 1) == 1)
    injection.pod.replica_labels["ray.io/worker-group-replica-index"] = Reference{Reference::Kind::index};
  injection.pod.labels.insert({{"ray.io/cluster", cluster},
                               {"ray.io/node-type", type},
                               {"ray.io/group", group_name},
                               {"ray.io/is-ray-node", "yes"},
                               {"ray.io/identifier", fmt::format("{}-{}", cluster, type)},
                               {"app.kubernetes.io/name", "kuberay"}});
  return injection;
}

void give_command(RoleSpec& role, const Cursor& pod) {
  const bool stays = lower_case(pod["metadata"]["annotations"]["ray.io/overwrite-container-cmd"].text_or("")) == "true";
  if (stays || contains(join(words_of(first_container(pod)), " "), "ray start")) return;
  std::vector<Value> words = role.main.args.value_or(role.main.command);
  if (!words.empty()) words.emplace_back("&&");
  words.insert(words.end(), {"ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536} 2>/dev/null;",
                             role.main.env.at("KUBERAY_GEN_RAY_START_CMD")});
  role.main.command = {"/bin/bash", "-c", "--", Value::join(std::move(words), " ")};
  role.main.args.reset();
}

/// Ray keeps its objects there.
void add_shared_memory(RoleSpec& role, const Cursor& container) {
  for (const Cursor& mount : container["volumeMounts"].items()) {
    if (mount["mountPath"].text_or("") == shared_memory_path) return;
  }
  const Cursor resources = container["resources"];
  role.volumes.push_back({.name = "shared-mem",
                          .kind = Volume::Kind::memory,
                          .path = shared_memory_path,
                          .size = resources["limits"]["memory"].text_or(resources["requests"]["memory"].text_or(""))});
}

RoleSpec ray_role(JobDraft& draft, const Cursor& group, const std::string& name) {
  const Cursor pod = group.require("template");
  const Cursor container = first_container(pod);
  RoleSpec role = role_from_template(draft, name, pod, injection_for(draft, group, name));
  give_command(role, pod);
  for (const RayPort& port : ray_ports) {
    if (!port.is_only_the_heads || !group["groupName"])
      role.ports[port.name] = count_at(group["rayStartParams"][port.param], port.number);
  }
  if (!draft.place.local) add_shared_memory(role, container);
  if (draft.place.local || !container["readinessProbe"]) role.ready = {.kind = Probe::Kind::log, .text = started_line};
  role.restart = {.when = Restart::When::always, .limit = endless_restarts};
  return role;
}

void add_head(JobDraft& draft, const Cursor& spec) {
  const Cursor group = spec.require("headGroupSpec");
  group.allow({"enableIngress", "headService", "ingressOptions", "labels", "rayStartParams", "replicas", "resources",
               "serviceType", "template"});
  refuse_if_given(group["enableIngress"],
                  "since it makes no Ingress (`muster forward NAME/head 8265` reaches the dashboard)");
  refuse_if_given(group["headService"], "since muster makes the head's Service; one in the same file is made too");
  RoleSpec& head = draft.result.plan.roles.emplace_back(ray_role(draft, group, "head"));
  Ports served = named_ports(first_container(group["template"]));
  if (served.empty()) served = {{"serve", 8000}};
  for (const auto& [name, number] : draft.place.local ? Ports() : served) {
    const auto is_same = [wanted = number](const auto& entry) { return entry.second == wanted; };
    if (std::none_of(head.ports.begin(), head.ports.end(), is_same)) head.ports.emplace(name, number);
  }
  const std::string type = group["serviceType"].text_or("ClusterIP");
  Exposure& service = head.expose.emplace_back(Exposure{.type = type == "ClusterIP" ? "Headless" : type,
                                                        .name = service_of(draft),
                                                        .annotations = spec["headServiceAnnotations"].text_map(),
                                                        .unready = true});
  for (const auto& entry : head.ports) {
    if (entry.first != "agent") service.ports.push_back(entry.first);
  }
}

bool has_variable(const Container& container, const std::string& name) {
  return container.env.contains(name) || container.stored_env.contains(name);
}

/// Newer versions of Ray do not start without a token, so the head gets one unless the manifest provides it.
void read_authentication(const Cursor& at, Container& head) {
  at.allow({"enableK8sTokenAuth", "mode", "secretName"});
  refuse_if_given(at["enableK8sTokenAuth"], "since it gives Ray no rights in the cluster");
  if (at["mode"]) head.env.emplace(mode_variable, at["mode"].choice({"disabled", "token"}) == 0 ? "disabled" : "token");
  if (has_variable(head, token_variable) || has_variable(head, "RAY_AUTH_TOKEN_PATH")) return;
  if (at["secretName"]) {
    head.stored_env[token_variable] = {StoredValue::Kind::secret, at["secretName"].text(), "auth_token"};
  } else {
    head.env[token_variable] = random_token(64);
    head.private_env = {token_variable};
  }
}

void add_workers(JobDraft& draft, const Cursor& group) {
  group.allow({"groupName", "idleTimeoutSeconds", "labels", "maxReplicas", "minReplicas", "numOfHosts", "priority",
               "rayStartParams", "replicas", "resources", "scaleStrategy", "suspend", "template"});
  for (const char* key : {"replicas", "minReplicas", "numOfHosts"}) std::ignore = replicas_at(group[key], 0);
  std::ignore = count_at(group["maxReplicas"], 0);
  const std::string name = replace_all(replace_all(lower_case(group.require("groupName").text()), "_", "-"), ".", "-");
  if (count_at(group["numOfHosts"], 1) > 1)
    draft.note(
        "the pods of a group with numOfHosts lack KubeRay's labels for their replica, and are replaced one by one");
  RoleSpec role = ray_role(draft, group, name);
  role.replicas = static_cast<int>(pods_in_group(to_object(group.node())));
  // A worker cannot outlive the head that it has joined.
  role.hosts = {"head"};
  if (role.replicas > 0) draft.result.plan.roles.push_back(std::move(role));
}

}  // namespace

std::int64_t pods_in_group(Field group) {
  if (group["suspend"].is_true()) return 0;
  const std::int64_t asked = group["replicas"].integer();
  return std::max(group["minReplicas"].integer(), std::min(asked, group["maxReplicas"].integer(asked))) *
         group["numOfHosts"].integer(1);
}

void plan_ray_cluster(JobDraft& draft, const Cursor& spec) {
  spec.allow({"authOptions", "autoscalerOptions", "enableInTreeAutoscaling", "gcsFaultToleranceOptions",
              "headGroupSpec", "headServiceAnnotations", "historyServerOptions", "managedBy", "networkPolicy",
              "rayVersion", "suspend", "tlsOptions", "upgradeStrategy", "workerGroupSpecs"});
  refuse_if_given(spec["enableInTreeAutoscaling"],
                  "since it does not scale by itself (`muster scale` changes its size)");
  for (const char* key : {"gcsFaultToleranceOptions", "historyServerOptions", "networkPolicy", "tlsOptions"})
    refuse_if_given(spec[key], "since it takes objects that only KubeRay makes");
  refuse_other_manager(spec["managedBy"], "ray.io/");
  draft.host_names.insert(service_of(draft));
  add_head(draft, spec);
  for (const Cursor& group : spec["workerGroupSpecs"].items()) add_workers(draft, group);
  draft.result.plan.suspended = spec["suspend"].flag();
  read_authentication(spec["authOptions"], draft.result.plan.roles.front().main);
  share_token(draft.result.plan);
}

void share_token(Plan& plan) {
  const Container head = plan.roles.front().main;
  for (RoleSpec& role : plan.roles) {
    Container& own = role.main;
    for (const char* name : {mode_variable, token_variable}) {
      if (has_variable(own, name)) continue;
      if (head.env.contains(name)) own.env[name] = head.env.at(name);
      if (head.stored_env.contains(name)) own.stored_env[name] = head.stored_env.at(name);
      if (name == std::string_view(token_variable)) own.private_env = head.private_env;
    }
  }
}

}  // namespace muster
