#include "backend/kubernetes/agent_manifest.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/fields.hpp"
#include "plan/graph.hpp"
#include "plan/pod_fields.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using Arrival = AgentWay::Arrival;

constexpr const char* file_volume = "muster-agent";
constexpr const char* run_volume = "muster-run";
/// It lies below the ports that Linux gives to outgoing connections, and above those that programs usually choose.
constexpr int usual_port = 31417;
/// $0 is the agent's path.
constexpr const char* await_push =
    R"sh(trap 'exit 143' TERM; until [ -x "$0" ]; do sleep 0.05 || sleep 1; done; exec "$0" "$@")sh";

Json overlay_of_main(const RoleSpec& role) {
  const Json overlay = parse_json(role.pod.overlay).value_or(nullptr);
  const Field main = Field(overlay)["containers"].find("name", main_container_name(role));
  return main.exists() ? main.json() : Json(JsonObject());
}

bool has_any(Field object, std::initializer_list<const char*> keys) {
  return std::any_of(keys.begin(), keys.end(), [&](const char* key) { return object[key].exists(); });
}

bool is_late(const Value& value) {
  using enum Reference::Kind;
  const std::vector<Reference> references = value.references();
  return std::any_of(references.begin(), references.end(), [](const Reference& reference) {
    const Reference::Kind kind = reference.kind;
    return kind == host || kind == hosts || kind == address || kind == addresses || kind == ready ||
           (kind == replicas && !reference.target.empty());
  });
}

bool any_is_late(const std::vector<Value>& words) { return std::any_of(words.begin(), words.end(), is_late); }

bool uses_late_values(const Container& container) {
  const auto is_late_entry = [](const auto& entry) { return is_late(entry.second); };
  return any_is_late(container.command) || (container.args && any_is_late(*container.args)) ||
         is_late(container.workdir) || std::any_of(container.env.begin(), container.env.end(), is_late_entry);
}

bool can_change(const Value& value) {
  const std::vector<Reference> references = value.references();
  const auto is_count = [](const Reference& reference) {
    return reference.kind == Reference::Kind::restarts || reference.kind == Reference::Kind::reruns;
  };
  return is_late(value) || std::any_of(references.begin(), references.end(), is_count);
}

void mount_agent(JsonObject& container) {
  append(container, "volumeMounts", json_object({{"name", file_volume}, {"mountPath", "/muster-agent"}}));
  append(container, "volumeMounts", json_object({{"name", run_volume}, {"mountPath", agent_run_folder}}));
}

/// Makes the agent a container's command, with what was its command behind that.
void wrap(JsonObject& container, const PodShape& shape, const AgentSetup& setup) {
  const std::string name = Field(Json(container["name"])).text();
  std::vector<std::string> words{agent_path,
                                 "run",
                                 "--socket=" + agent_socket(name),
                                 fmt::format("--port={}", shape.port_of(name)),
                                 "--key=" + setup.public_key,
                                 "--identity=" + agent_identity(setup.token, name),
                                 fmt::format("--lease={}", setup.lease / 1s),
                                 "--"};
  if (setup.way.arrival == Arrival::pushed) words.insert(words.begin(), {"sh", "-c", await_push});
  JsonArray command = json_array(words);
  if (const Json* own = container.if_contains("command"); own != nullptr && own->is_array()) {
    command.insert(command.end(), own->as_array().begin(), own->as_array().end());
  } else {
    container.erase("args");
  }
  container["command"] = std::move(command);
}

JsonObject volume_for(const AgentWay& way) {
  // A node may forbid programs in its ordinary scratch volumes, but not in those in memory.
  if (way.arrival == Arrival::pushed) return {{"name", file_volume}, {"emptyDir", json_object({{"medium", "Memory"}})}};
  return {{"name", file_volume}, {"configMap", JsonObject{{"name", way.config_map}, {"defaultMode", 0555}}}};
}

/// It has the main container's image, so that pulling that overlaps with the wait. With the same resources, it changes
/// nothing about what the pod needs.
JsonObject hold_manifest(const JsonObject& main) {
  JsonObject hold{{"name", hold_container}};
  for (const char* key : {"image", "imagePullPolicy", "resources", "securityContext"}) {
    if (main.contains(key)) hold[key] = main.at(key);
  }
  mount_agent(hold);
  return hold;
}

void mount_hosts(JsonObject& spec) {
  for (const char* group : {"initContainers", "containers"}) {
    if (!spec.contains(group)) continue;
    for (Json& container : spec[group].as_array()) {
      if (Field(container)["volumeMounts"].find("mountPath", "/etc/hosts").exists()) continue;
      append(container.as_object(), "volumeMounts",
             json_object({{"name", run_volume}, {"mountPath", "/etc/hosts"}, {"subPath", "hosts"}}));
    }
  }
}

}  // namespace

BOOST_DESCRIBE_ENUM(AgentWay::Arrival, mounted, pushed, none)
MUSTER_FIELDS(AgentWay, arrival, config_map, is_reachable)
MUSTER_FIELDS(PodShape, is_wrapped, has_keeper, has_hold, writes_hosts, has_init_steps, has_stop_hook, port)
MUSTER_FIELDS(PodNote, way, token, shape, restarts, design)

std::string to_text(const PodNote& note) { return to_json_text(fields::write(note)); }

PodNote pod_note_from(const std::string& text) {
  PodNote note;
  fields::read(parse_json(text).value_or(nullptr), note);
  return note;
}

Command unchanging_part_of(const ReplicaRequest& request) {
  const Container& main = request.role.main;
  // What an overlay has set is the pod's alone.
  const Json overlay = overlay_of_main(request.role);
  Command command = command_of(request, main);
  if (std::any_of(main.command.begin(), main.command.end(), can_change) && !Field(overlay)["command"].exists())
    command.argv.clear();
  for (const auto& [name, value] : main.env) {
    if (can_change(value) && !Field(overlay)["env"].find("name", name).exists()) command.env.erase(name);
  }
  command.env.erase("MUSTER_RESTARTS");
  return command;
}

int agent_port_for(const RoleSpec& role) {
  int port = usual_port;
  const auto is_in_the_way = [&](const auto& entry) { return entry.second >= port && entry.second <= port + 2; };
  while (std::any_of(role.ports.begin(), role.ports.end(), is_in_the_way)) ++port;
  return port;
}

bool PodShape::has_resident_in(const std::string& container, const std::string& main) const {
  return container == main ? is_wrapped : container == keeper_container || container == hold_container;
}

int PodShape::port_of(const std::string& container) const {
  if (port == 0) return 0;
  return port + (container == keeper_container ? 1 : 0) + (container == hold_container ? 2 : 0);
}

std::string agent_socket(const std::string& container) {
  return fmt::format("{}/{}.sock", agent_run_folder, container);
}

std::string agent_identity(const std::string& token, const std::string& container) { return token + "/" + container; }

bool needs_keeper(const RoleSpec& role) {
  if (role.collect.empty()) return false;
  const Json main = overlay_of_main(role);
  return (role.main.args && role.main.command.empty()) || role.main.resources.limits.contains("memory") ||
         Field(main)["resources"]["limits"]["memory"].exists() || has_any(main, {"livenessProbe", "startupProbe"}) ||
         contains(role.pod.overlay, keeper_container);
}

bool can_be_made_early(const RoleSpec& role) {
  const bool agent_sets_all = !role.main.args && !is_late(role.main.workdir) &&
                              !has_any(overlay_of_main(role), {"command", "args", "env", "lifecycle"});
  return (agent_sets_all || !uses_late_values(role.main)) && !(role.ready && any_is_late(role.ready->command)) &&
         std::none_of(role.init.begin(), role.init.end(), uses_late_values) &&
         std::none_of(role.sidecars.begin(), role.sidecars.end(), uses_late_values);
}

PodShape add_agent(JsonObject& spec, const ReplicaRequest& request, const AgentSetup& setup) {
  const RoleSpec& role = request.role;
  const Json before = spec;
  const Field own_main = Field(before)["containers"].find("name", main_container_name(role));
  PodShape shape{.has_init_steps = !Field(before)["initContainers"].items().empty(),
                 .has_stop_hook = own_main["lifecycle"]["preStop"].exists()};
  // The API server has the better words for what an overlay has broken.
  if (setup.way.arrival == Arrival::none || !own_main.exists()) return shape;

  const bool has_command = own_main["command"].exists();
  shape.is_wrapped = has_command ? setup.way.is_reachable : is_idle(role);
  shape.port = Field(before)["hostNetwork"].is_true() ? 0 : agent_port_for(role);
  JsonObject hold;
  std::size_t others = 0;
  for (Json& each : spec["containers"].as_array()) {
    if (!each.is_object()) continue;
    const std::string name = Field(each)["name"].text();
    JsonObject& container = each.as_object();
    const bool is_main = name == main_container_name(role);
    if (is_main) hold = hold_manifest(container);
    shape.has_keeper = shape.has_keeper || name == keeper_container;
    others += is_main || name == keeper_container ? 0 : 1;
    mount_agent(container);
    if (shape.has_resident_in(name, main_container_name(role))) wrap(container, shape, setup);
  }
  append(spec, "volumes", volume_for(setup.way));
  append(spec, "volumes", JsonObject{{"name", run_volume}, {"emptyDir", JsonObject()}});

  // A pod that stays through restarts has to learn the new addresses of hosts that do not.
  shape.writes_hosts = !role.hosts.empty() &&
                       (request.is_early || (role.restart.in_place && shape.is_wrapped && setup.way.is_reachable));
  const bool has_more_to_hold = !shape.is_wrapped || shape.has_init_steps || others > 0 ||
                                has_any(own_main, {"startupProbe", "livenessProbe", "readinessProbe"}) ||
                                own_main["lifecycle"]["postStart"].exists();
  shape.has_hold = shape.writes_hosts || (request.is_early && has_more_to_hold);
  if (shape.writes_hosts) mount_hosts(spec);
  if (shape.has_hold) {
    wrap(hold, shape, setup);
    JsonArray& steps =
        shape.has_init_steps ? spec["initContainers"].as_array() : spec["initContainers"].emplace_array();
    steps.insert(steps.begin(), std::move(hold));
  }
  return shape;
}

}  // namespace muster
