#include "recipes/graphscope/layout.hpp"

#include <fmt/format.h>

#include "plan/graph.hpp"
#include "plan/pod_fields.hpp"
#include "recipes/graphscope/programs.hpp"

namespace muster::graphscope {
namespace {

constexpr const char* socket_folder = "/tmp/vineyard_workspace";

Container container(const Stack& stack, const std::string& part, std::vector<Value> command = {}) {
  const Part& given = stack.settings.parts.at(part);
  return {.name = part,
          .image = given.image,
          .command = std::move(command),
          .env = stack.environment(),
          .resources = given.resources,
          .pull_policy = stack.settings.pull_policy};
}

RoleSpec role(const Stack& stack, std::string name, Container main, std::string prefix, const std::string& component) {
  const Labels notes{{memory_setting_annotation, "the memory of the " + main.name + " in GraphScope's settings"}};
  return {.name = std::move(name),
          .main = std::move(main),
          .stop = {.grace = std::chrono::seconds(3)},
          .pod = {.prefix = std::move(prefix),
                  .labels = stack.labels(component),
                  .annotations = notes,
                  .pull_secrets = stack.settings.pull_secrets}};
}

/// The entry of `spec.containers` in a pod's overlay.
JsonObject& overlay_of(JsonObject& spec, const std::string& container) {
  for (Json& entry : spec["containers"].as_array()) {
    if (Field(entry)["name"].text() == container) return entry.as_object();
  }
  throw std::logic_error("no container " + container);
}

/// What plans have no words for: variables from the pod's own fields, and the socket's volume.
JsonObject base_overlay(const Stack& stack, const RoleSpec& role) {
  const Settings& settings = stack.settings;
  JsonArray env;
  for (const auto& [name, field] : Labels{{"MY_NODE_NAME", "spec.nodeName"},
                                          {"MY_POD_NAME", "metadata.name"},
                                          {"MY_POD_NAMESPACE", "metadata.namespace"},
                                          {"MY_POD_IP", "status.podIP"},
                                          {"MY_HOST_NAME", "status.podIP"}}) {
    env.emplace_back(
        JsonObject{{"name", name}, {"valueFrom", JsonObject{{"fieldRef", json_object({{"fieldPath", field}})}}}});
  }
  JsonObject spec;
  JsonArray& containers = spec["containers"].emplace_array();
  containers.emplace_back(JsonObject{{"name", main_container_name(role)}, {"env", env}});
  for (const Container& sidecar : role.sidecars)
    containers.emplace_back(JsonObject{{"name", sidecar.name}, {"env", env}});
  // Bare pod names resolve through the session's headless Service, with no write to /etc/hosts.
  const std::string domain =
      fmt::format("{}.{}.svc.{}", stack.session(), settings.namespace_name, stack.installation.cluster_domain);
  spec["dnsConfig"] = JsonObject{{"searches", json_array({domain})}};
  JsonArray& volumes = spec["volumes"].emplace_array();
  volumes.emplace_back(json_object({{"name", role.volumes.at(0).name}}));
  if (!settings.shared_vineyard.empty()) volumes.back().as_object()["hostPath"] = json_object({{"type", "Directory"}});
  return spec;
}

/// Gives a role its vineyard: a sidecar, or the node's socket. On this machine all share the role `vineyard`.
void add_vineyard(const Stack& stack, RoleSpec& role) {
  const Settings& settings = stack.settings;
  if (settings.local) return;
  const bool old = settings.era == Era::v0_13;
  Volume socket{.name = old ? "vineyard-ipc-volume" : "vineyard-ipc-socket", .path = socket_folder};
  if (settings.shared_vineyard.empty()) {
    role.ports["vineyard"] = settings.vineyard_port;
    role.sidecars.push_back(container(stack, "vineyard", vineyard_command(stack)));
  } else {
    socket.kind = Volume::Kind::host_path;
    socket.source =
        old ? fmt::format("/var/run/vineyard-{}-{}", settings.namespace_name, settings.shared_vineyard)
            : fmt::format("/var/run/vineyard-kubernetes/{}/{}", settings.namespace_name, settings.shared_vineyard);
  }
  role.volumes = {socket, {.name = "host-shm", .kind = Volume::Kind::memory, .path = "/dev/shm"}};
}

void add_dataset(const Settings& settings, JsonObject& spec, JsonArray& mounts) {
  spec["volumes"].as_array().emplace_back(JsonObject{{"name", "dataset"}, {"emptyDir", JsonObject{}}});
  mounts.emplace_back(JsonObject{{"name", "dataset"},
                                 {"mountPath", settings.dataset_path},
                                 {"readOnly", true},
                                 {"mountPropagation", "HostToContainer"}});
  JsonObject& source = overlay_of(spec, "dataset");
  source.erase("env");
  source["securityContext"] = JsonObject{{"privileged", true}};
  source["volumeMounts"].emplace_array().emplace_back(
      json_object({{"name", "dataset"}, {"mountPath", "/dataset"}, {"mountPropagation", "Bidirectional"}}));
}

/// Engines go where the shared Deployment's vineyardd runs.
JsonObject beside_vineyard(const Settings& settings) {
  const Labels selector{{"app.kubernetes.io/instance", settings.namespace_name + "-" + settings.shared_vineyard}};
  JsonArray terms;
  terms.emplace_back(JsonObject{{"labelSelector", JsonObject{{"matchLabels", json_object(selector)}}},
                                {"topologyKey", "kubernetes.io/hostname"}});
  return {{"podAffinity", JsonObject{{"requiredDuringSchedulingIgnoredDuringExecution", terms}}}};
}

std::string engine_overlay(const Stack& stack, const RoleSpec& engine) {
  const Settings& settings = stack.settings;
  JsonObject spec = base_overlay(stack, engine);
  JsonArray mounts = settings.mounts;
  for (const Json& volume : settings.volumes) spec["volumes"].as_array().push_back(volume);
  if (settings.has("dataset")) add_dataset(settings, spec, mounts);
  for (Json& entry : spec["containers"].as_array()) {
    if (!mounts.empty() && Field(entry)["name"].text() != "dataset") entry.as_object()["volumeMounts"] = mounts;
  }
  if (settings.has("mars")) {
    overlay_of(spec, "mars")["startupProbe"] = JsonObject{{"tcpSocket", JsonObject{{"port", engine.ports.at("mars")}}},
                                                          {"periodSeconds", 1},
                                                          {"failureThreshold", 1000000}};
  }
  if (settings.era == Era::v0_29 && !settings.shared_vineyard.empty()) spec["affinity"] = beside_vineyard(settings);
  return to_json_text(spec);
}

RoleSpec engine_role(const Stack& stack) {
  const Settings& settings = stack.settings;
  RoleSpec engine = role(stack, "engine", container(stack, "engine"), stack.engine_prefix(), "engine");
  engine.replicas = settings.workers;
  add_vineyard(stack, engine);
  if (settings.has("mars")) {
    engine.ports["mars"] = 7105;
    engine.sidecars.push_back(container(stack, "mars", mars_worker_command(stack)));
  }
  if (stack.vineyard_role().empty())
    engine.ready = Probe{.kind = Probe::Kind::exec, .command = vineyard_socket_probe(stack)};
  if (settings.local) return engine;

  if (stack.vineyard_role() == "engine") {
    engine.ready = Probe{.kind = Probe::Kind::exec, .command = vineyard_probe()};
    engine.expose = {stack.service(stack.vineyard_service(), "engine", {"vineyard"})};
  }
  for (const char* part : {"executor", "graphlearn"}) {
    if (settings.has(part)) engine.sidecars.push_back(container(stack, part, {"tail", "-f", "/dev/null"}));
  }
  if (settings.has("dataset")) {
    engine.sidecars.push_back(container(stack, "dataset"));
    engine.sidecars.back().env = {settings.dataset_env.begin(), settings.dataset_env.end()};
  }
  engine.pod.node_selector = settings.node_selector;
  engine.pod.overlay = engine_overlay(stack, engine);
  return engine;
}

RoleSpec etcd_role(const Stack& stack) {
  const Settings& settings = stack.settings;
  RoleSpec etcd = role(stack, "etcd", container(stack, "etcd", etcd_command(stack)), etcd_prefix(stack), "etcd");
  etcd.main.env.clear();
  etcd.replicas = settings.etcd_members;
  etcd.ports = {{"client", settings.etcd_client_port}, {"peer", settings.etcd_peer_port}};
  etcd.ready = Probe{.kind = Probe::Kind::http, .port = "client", .path = "/health"};
  etcd.volumes = {{.name = "data", .path = "/var/lib/etcd"}};
  // Its data goes with the session. On TERM it would wait for peers that are stopping too.
  etcd.stop.grace = std::chrono::seconds(1);
  etcd.expose = {stack.service(etcd_service(stack), "etcd", {"client"}, "ClusterIP"),
                 stack.service(etcd_prefix(stack), "etcd", {"peer", "client"}, "ClusterIP")};
  etcd.expose.back().per_replica = true;
  // No member is ready before they have reached each other.
  for (Exposure& exposure : etcd.expose) exposure.unready = true;
  return etcd;
}

RoleSpec scheduler_role(const Stack& stack) {
  const std::string& id = stack.settings.id;
  RoleSpec scheduler = role(stack, "scheduler", container(stack, "scheduler", mars_scheduler_command(stack)),
                            "marsscheduler-" + id, "mars");
  scheduler.main.name = "mars";
  scheduler.ports = {{"scheduler", 7103}, {"web", 7104}};
  scheduler.ready = Probe{.port = "scheduler"};
  scheduler.expose = {stack.service("mars-" + id, "mars", {"scheduler", "web"})};
  add_vineyard(stack, scheduler);
  if (!stack.settings.local) scheduler.pod.overlay = to_json_text(base_overlay(stack, scheduler));
  return scheduler;
}

RoleSpec local_vineyard_role(const Stack& stack) {
  RoleSpec vineyard = role(stack, "vineyard", container(stack, "vineyard", vineyard_command(stack)), "", "engine");
  vineyard.ports = {{"vineyard", stack.settings.vineyard_port}};
  vineyard.ready = Probe{.kind = Probe::Kind::exec, .command = vineyard_probe()};
  return vineyard;
}

}  // namespace

Plan plan_of(const Stack& stack) {
  const Settings& settings = stack.settings;
  Plan plan{
      .name = stack.session(), .tasks = {analytical_task(stack)}, .until = "analytical", .ready_after = {"analytical"}};
  if (settings.has("etcd")) plan.roles.push_back(etcd_role(stack));
  if (stack.vineyard_role() == "vineyard") plan.roles.push_back(local_vineyard_role(stack));
  if (settings.has("scheduler")) plan.roles.push_back(scheduler_role(stack));
  plan.roles.push_back(engine_role(stack));
  if (settings.has("frontend") && !settings.local) {
    plan.roles.push_back(
        role(stack, "frontend", container(stack, "frontend"), "gs-interactive-frontend-" + settings.id, "frontend"));
    plan.roles.back().restart.when = Restart::When::on_failure;  // It holds no graph.
  }
  if (settings.era == Era::v0_13 && !stack.installation.zetcd.empty()) {
    plan.tasks.push_back(zetcd_task(stack));
    plan.ready_after.emplace_back("zetcd");
  }
  return plan;
}

Ports preferred_ports(const Settings& settings) {
  const Settings usual;
  Ports ports;
  const auto add = [&](const char* key, int Settings::* port) {
    if (settings.*port != usual.*port) ports[key] = settings.*port;
  };
  add("analytical.rpc", &Settings::engine_port);
  add("vineyard-0.vineyard", &Settings::vineyard_port);
  add("etcd-0.client", &Settings::etcd_client_port);
  add("etcd-0.peer", &Settings::etcd_peer_port);
  return ports;
}

}  // namespace muster::graphscope
