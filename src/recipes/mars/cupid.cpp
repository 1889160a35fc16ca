#include "recipes/mars/cupid.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/pod_fields.hpp"
#include "plan/secrets.hpp"
#include "runtime/text.hpp"

namespace muster::mars {
namespace {

constexpr const char* operator_role = "mars-pod-operator";
constexpr const char* rbac = "rbac.authorization.k8s.io";

std::string module_of(const std::string& part) { return part == "coordinator" ? "gscoordinator" : part; }

bool is_mars_service(const std::string& part) { return part != "notebook" && part != "coordinator"; }

Labels worker_variables(const Cupid& cupid) {
  const Settings& settings = cupid.settings;
  Labels env{{"MARS_LOCK_FREE_FILEIO", "1"},
             {"MARS_DISABLE_PROC_RECOVER", "1"},
             {"MARS_PLASMA_LIMIT", "95%"},
             {"MARS_MIN_CACHE_MEM_SIZE", "10%"}};
  if (settings.cache > 0) env["MARS_CACHE_MEM_SIZE"] = std::to_string(settings.cache);
  if (!cupid.hyper) env["MARS_K8S_REMOUNT_SHM"] = "1";
  std::vector<std::string> folders;
  for (const Volume& volume : settings.spill_volumes()) folders.push_back(volume.path);
  if (!folders.empty()) env["MARS_SPILL_DIRS"] = join(folders, ":");
  return env;
}

Labels variables_of(const Cupid& cupid, const std::string& name) {
  const Settings& settings = cupid.settings;
  const Part& part = settings.parts.at(name);
  Labels env = name == "worker" ? worker_variables(cupid) : Labels();
  env["MARS_POD_ROLE"] = module_of(name);
  if (!part.cpu.empty()) env["MARS_CPU_TOTAL"] = env["MKL_NUM_THREADS"] = std::to_string(part.cores());
  if (part.memory > 0) env["MARS_MEMORY_TOTAL"] = std::to_string(part.memory);
  if (is_mars_service(name) && !settings.modules.empty()) env["MARS_LOAD_MODULES"] = join(settings.modules, ",");
  if (name == "scheduler") env["MARS_DISABLE_FAILOVER"] = "1";
  if (name == "scheduler" && settings.idle_timeout)
    env["MARS_INSTANCE_IDLE_TIMEOUT"] = std::to_string(*settings.idle_timeout);
  if (!cupid.hyper && (name == "scheduler" || name == "worker")) {
    env["MARS_MEM_USE_CGROUP_STAT"] = env["MARS_CPU_USE_PROCESS_STAT"] = "1";
  } else if (!cupid.hyper) {
    env["MARS_USE_CGROUP_STAT"] = "1";
  }
  if (const int port = cupid.port_of(name); port != 0) {
    const Labels names{
        {"web", "MARS_UI_PORT"}, {"notebook", "MARS_NOTEBOOK_PORT"}, {"coordinator", "GS_COORDINATOR_GATEWAY_PORT"}};
    env["MARS_K8S_SERVICE_PORT"] = env[names.at(name)] = std::to_string(port);
    if (name == "coordinator") env["GS_COORDINATOR_PORT"] = std::to_string(coordinator_port);
  }
  for (const auto& [variable, value] : part.env) env[variable] = escape_dollars(value);
  return env;
}

std::vector<std::string> command_of(const Cupid& cupid, const std::string& part, const Labels& workers) {
  std::vector<std::string> words{"/srv/entrypoint.sh", fmt::format("{}.{}", deploy_package, module_of(part))};
  if (is_mars_service(part) && cupid.port_of(part) != 0)
    words.insert(words.end(), {"-p", std::to_string(cupid.port_of(part))});
  if (part != "coordinator") return words;
  if (!cupid.settings.coordinator_command.empty()) words = cupid.settings.coordinator_command;
  for (std::string& word : words) word = escape_dollars(word);
  std::vector<std::string> names;
  std::vector<std::string> addresses;
  for (const auto& [name, address] : workers) {
    names.push_back(name);
    addresses.push_back(address);
  }
  const Value argument = coordinator_argument(
      std::to_string(coordinator_port), cupid.hyper ? std::to_string(gateway_port) : "null",
      to_json_text(json_array(names)), to_json_text(json_array(addresses)), std::to_string(workers.size()));
  words.push_back(argument.evaluate({}));
  return words;
}

void add_volumes(const Settings& settings, const std::string& part, JsonObject& pod, JsonObject& container) {
  std::vector<Volume> all = part == "worker" ? settings.spill_volumes() : std::vector<Volume>();
  all.insert(all.end(), settings.volumes.begin(), settings.volumes.end());
  if (all.empty()) return;
  JsonArray& volumes = pod["volumes"].emplace_array();
  JsonArray& mounts = container["volumeMounts"].emplace_array();
  for (const Volume& volume : all) {
    // Rounded up: the driver takes whole units, and `m` would be mistaken for thousandths.
    const JsonObject disk{{"deviceSize", fmt::format("{}g", ((settings.disk_size - 1) >> 30) + 1)},
                          {"timeout", 120},
                          {"renewInterval", 3}};
    volumes.emplace_back(volume.size.empty() ? pod_volume(volume)
                                             : JsonObject{{"name", volume.name}, {"diskDriverEphemeralDevice", disk}});
    mounts.emplace_back(volume_mount(volume));
  }
}

JsonObject container_of(const Cupid& cupid, const std::string& part, const Labels& workers) {
  const Settings& settings = cupid.settings;
  JsonArray env;
  for (const auto& [name, field] : {std::pair{"MARS_K8S_POD_NAME", "metadata.name"},
                                    {"MARS_K8S_POD_NAMESPACE", "metadata.namespace"},
                                    {"MARS_K8S_POD_IP", "status.podIP"},
                                    {"MARS_CONTAINER_IP", "status.podIP"}}) {
    env.emplace_back(
        JsonObject{{"name", name}, {"valueFrom", JsonObject{{"fieldRef", json_object({{"fieldPath", field}})}}}});
  }
  for (Json& variable : env_list(variables_of(cupid, part))) env.push_back(std::move(variable));
  const Resources amounts = settings.parts.at(part).resources(part == "worker");
  JsonObject resources{{"requests", json_object(amounts.requests)}};
  if (!amounts.limits.empty()) resources["limits"] = json_object(amounts.limits);
  JsonObject container{{"name", controller_name(part)},
                       {"image", settings.full_image("v0.6.11")},
                       {"command", json_array(command_of(cupid, part, workers))},
                       {"env", env},
                       {"resources", resources},
                       {"enableChannel", true},
                       {"enableNativeLib", true}};
  if (cupid.port_of(part) != 0) container["ports"] = only(JsonObject{{"containerPort", cupid.port_of(part)}});
  if (cupid.port_of(part) == gateway_port)
    container["ports"].as_array().emplace_back(JsonObject{{"containerPort", coordinator_port}});
  if (!settings.pre_stop.empty()) container["lifecycle"] = pre_stop_hook(settings.pre_stop);
  return container;
}

}  // namespace

std::string controller_name(const std::string& part) { return part == "coordinator" ? "gscoordinator" : "mars" + part; }

int Cupid::port_of(const std::string& part) const {
  const Ports ports{{"web", 50002}, {"notebook", 50003}, {"coordinator", gateway_port}};
  return hyper && ports.contains(part) ? ports.at(part) : 0;
}

std::vector<std::string> Cupid::parts() const {
  std::vector<std::string> names{"scheduler", "worker", "web", "coordinator", "notebook"};
  std::erase_if(names, [this](const std::string& name) { return settings.parts.at(name).replicas == 0; });
  return names;
}

JsonObject Cupid::role() const {
  const JsonObject rule{{"apiGroups", json_array({""})},
                        {"resources", json_array({"pods", "replicationcontrollers/scale"})},
                        {"verbs", json_array({"get", "watch", "list", "patch"})}};
  return {{"apiVersion", fmt::format("{}/v1", rbac)},
          {"kind", "Role"},
          {"metadata", json_object({{"name", operator_role}, {"namespace", settings.namespace_name}})},
          {"rules", only(rule)}};
}

JsonObject Cupid::role_binding() const {
  return {
      {"apiVersion", fmt::format("{}/v1", rbac)},
      {"kind", "RoleBinding"},
      {"metadata",
       json_object({{"name", fmt::format("{}-binding", operator_role)}, {"namespace", settings.namespace_name}})},
      {"roleRef", json_object({{"apiGroup", rbac}, {"kind", "Role"}, {"name", operator_role}})},
      {"subjects",
       only(json_object({{"kind", "ServiceAccount"}, {"name", "default"}, {"namespace", settings.namespace_name}}))}};
}

JsonObject Cupid::controller(const std::string& part, const Labels& workers) const {
  JsonObject container = container_of(*this, part, workers);
  JsonObject pod{{"restartPolicy", "Never"}};
  add_volumes(settings, part, pod, container);
  pod["containers"] = only(container);
  if (!hyper) pod.insert({{"hostNetwork", true}, {"dnsPolicy", "ClusterFirstWithHostNet"}});
  if (!settings.node_blacklist.empty()) pod["affinity"] = avoid_nodes(settings.node_blacklist);
  const JsonObject labels = json_object({{service_type_label, controller_name(part)}});
  return {{"apiVersion", "v1"},
          {"kind", "ReplicationController"},
          {"metadata",
           JsonObject{{"name", controller_name(part)}, {"namespace", settings.namespace_name}, {"labels", labels}}},
          {"spec", JsonObject{{"replicas", settings.parts.at(part).replicas},
                              {"template", JsonObject{{"metadata", JsonObject{{"labels", labels}}}, {"spec", pod}}}}}};
}

JsonObject Cupid::controller_to_show(const std::string& part, const Labels& workers) const {
  Cupid blanked = *this;
  for (auto& [name, value] : blanked.settings.parts.at(part).env) {
    if (name != "KUBE_NAMESPACE" && name != "KUBE_API_ADDRESS") value = hidden_value;
  }
  return blanked.controller(part, workers);
}

}  // namespace muster::mars
