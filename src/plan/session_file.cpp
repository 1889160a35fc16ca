#include "plan/session_file.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "plan/cursor.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/paths.hpp"
#include "plan/template.hpp"
#include "plan/validate.hpp"
#include "runtime/json.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

Value read_value(const Cursor& at) {
  const std::string text = at.text();
  try {
    return parse_template(text);
  } catch (const InputError& error) {
    at.fail(error.what());
  }
}

std::vector<Value> read_command(const Cursor& at) {
  if (at.is_scalar()) at.fail("expected a list of words, such as [python3, train.py]; for a shell, [sh, -c, \"...\"]");
  if (at && at.items().empty()) at.fail("the command is empty");
  std::vector<Value> words;
  for (const Cursor& word : at.items()) words.push_back(read_value(word));
  return words;
}

Ports read_ports(const Cursor& at) {
  Ports ports;
  for (const Cursor& entry : at.entries()) ports[entry.key()] = entry.integer();
  return ports;
}

std::optional<Probe> read_probe(const Cursor& at) {
  if (!at) return std::nullopt;
  const std::vector<std::string> kinds{"tcp", "http", "exec", "log"};
  at.allow(kinds);
  const std::size_t kind = at.one_key_of(kinds);
  const Cursor detail = at[kinds[kind]];
  Probe probe{.kind = static_cast<Probe::Kind>(kind)};
  if (probe.kind == Probe::Kind::exec) {
    probe.command = read_command(detail);
  } else if (probe.kind == Probe::Kind::log) {
    probe.text = detail.text();
  } else if (probe.kind == Probe::Kind::tcp || detail.is_scalar()) {
    probe.port = detail.text();
  } else {
    detail.allow({"port", "path"});
    probe.port = detail.require("port").text();
    probe.path = detail["path"].text_or("/");
  }
  return probe;
}

Restart read_restart(const Cursor& at) {
  Restart restart;
  if (!at) return restart;
  const std::vector<std::string> policies{"never", "on-failure", "always", "on-signal"};
  if (at.is_scalar()) return {.when = static_cast<Restart::When>(at.choice(policies))};
  at.allow({"policy", "limit", "backoff", "group", "in_place"});
  restart.when = Restart::When::on_failure;
  if (at["policy"] || !at["in_place"]) restart.when = static_cast<Restart::When>(at.require("policy").choice(policies));
  if (at["in_place"].flag()) restart = made_in_place(restart);
  if (at["limit"]) restart.limit = at["limit"].integer();
  if (at["backoff"]) restart.backoff = at["backoff"].duration();
  const std::string group = at["group"].text_or("false");
  restart.group = group != "false";
  if (restart.group && group != "true") restart.group_name = group;
  return restart;
}

Stop read_stop(const Cursor& at) {
  Stop stop;
  at.allow({"signal", "grace"});
  if (at["grace"]) stop.grace = at["grace"].duration();
  const std::optional<int> signal = parse_signal(at["signal"].text_or("TERM"));
  if (!signal) at["signal"].fail("expected a signal's name, such as TERM, INT or USR1");
  stop.signal = *signal;
  return stop;
}

Resources read_resources(const Cursor& at) {
  const auto add = [](const Cursor& entry, Labels& amounts) {
    amounts[entry.key() == "gpu" ? "nvidia.com/gpu" : entry.key()] = entry.text();
  };
  Resources resources;
  for (const Cursor& entry : at.entries()) {
    if (entry.key() == "requests" || entry.key() == "limits") continue;
    if (!entry.is_scalar()) entry.fail("unknown key; " + suggest(entry.key(), {"requests", "limits"}));
    add(entry, resources.requests);
    add(entry, resources.limits);
  }
  for (const Cursor& entry : at["requests"].entries()) add(entry, resources.requests);
  for (const Cursor& entry : at["limits"].entries()) add(entry, resources.limits);
  return resources;
}

std::vector<std::string> container_keys(std::vector<std::string> more) {
  more.insert(more.end(), {"image", "command", "args", "env", "workdir", "resources", "pull_policy"});
  return more;
}

Container read_container(const Cursor& at, std::string name) {
  Container container{
      .name = std::move(name), .image = at["image"].text_or(""), .command = read_command(at["command"])};
  for (const Cursor& entry : at["env"].entries()) {
    if (entry.node().kind != Node::Kind::map) {
      container.env[entry.key()] = read_value(entry);
      continue;
    }
    if (entry["field"]) {
      entry.allow({"field"});
      const JsonObject source{{"fieldRef", json_object({{"fieldPath", entry["field"].text()}})}};
      container.stored_env[entry.key()] = {StoredValue::Kind::value_from, to_json_text(source)};
      continue;
    }
    entry.allow({"secret", "config_map", "key", "field"});
    const bool secret = entry.one_key_of({"secret", "config_map"}) == 0;
    container.stored_env[entry.key()] = {secret ? StoredValue::Kind::secret : StoredValue::Kind::config_map,
                                         entry[secret ? "secret" : "config_map"].text(), entry.require("key").text()};
  }
  if (at["workdir"]) container.workdir = read_value(at["workdir"]);
  if (at["args"]) container.args = at["args"].items().empty() ? std::vector<Value>() : read_command(at["args"]);
  container.resources = read_resources(at["resources"]);
  container.pull_policy = at["pull_policy"].text_or("");
  return container;
}

std::vector<Container> read_containers(const Cursor& at) {
  std::vector<Container> containers;
  for (const Cursor& entry : at.entries()) {
    entry.allow(container_keys({}));
    containers.push_back(read_container(entry, entry.key()));
  }
  return containers;
}

Volume read_volume(const Cursor& at, const fs::path& folder) {
  at.allow({"path", "memory", "host_path", "claim", "config_map", "secret", "size", "read_only", "local"});
  Volume volume{.name = at.key(), .path = at.require("path").text()};
  if (at["memory"].flag()) volume.kind = Volume::Kind::memory;
  for (const auto& [key, kind] : {std::pair{"host_path", Volume::Kind::host_path},
                                  {"claim", Volume::Kind::claim},
                                  {"config_map", Volume::Kind::config_map},
                                  {"secret", Volume::Kind::secret}}) {
    if (!at[key]) continue;
    if (volume.kind != Volume::Kind::scratch)
      at[key].fail("give only one of memory, host_path, claim, config_map, secret");
    volume.kind = kind;
    volume.source = at[key].text();
  }
  volume.size = at["size"].text_or("");
  volume.read_only = at["read_only"].flag();
  if (at["local"]) volume.local = folder / at["local"].text();
  return volume;
}

/// A file without `to` keeps its last step as its name, and the folders before that if it would overwrite another.
std::vector<Transfer> read_deliveries(const std::vector<Cursor>& items, const fs::path& folder) {
  std::vector<Transfer> files;
  std::vector<KeptPath> paths;
  for (const Cursor& at : items) {
    if (!at.is_scalar()) at.allow({"from", "to"});
    const fs::path typed = fs::path((at.is_scalar() ? at : at.require("from")).text()).lexically_normal();
    fs::path source = (folder / typed).lexically_normal();
    if (!source.has_filename()) source = source.parent_path();
    files.push_back({source, at["to"] ? read_value(at["to"]) : Value(source.filename().string())});
    paths.push_back(at["to"] ? KeptPath{} : KeptPath::of(typed.string()));
  }
  tell_apart(paths);
  Labels sources;
  for (std::size_t at = 0; at < files.size(); ++at) {
    if (paths[at].steps.empty()) continue;
    const std::string name = paths[at].name();
    files[at].remote = name;
    if (const std::string& first = sources.emplace(name, files[at].local).first->second; first != files[at].local)
      items[at].fail(fmt::format("this and {} would both be delivered as {}; give one of them a `to`", first, name));
  }
  return files;
}

Transfer read_collection(const Cursor& at) {
  if (!at.is_scalar()) at.allow({"from", "to"});
  return {at["to"].text_or("results"), read_value(at.is_scalar() ? at : at.require("from"))};
}

Exposure read_exposure(const Cursor& at) {
  if (at.is_scalar()) return {.type = at.text()};
  at.allow({"type", "name", "ports", "annotations", "labels", "per_replica", "unready"});
  return {at["type"].text_or("ClusterIP"), at["name"].text_or(""),   at["ports"].texts(), at["annotations"].text_map(),
          at["labels"].text_map(),         at["per_replica"].flag(), at["unready"].flag()};
}

std::vector<Exposure> read_exposures(const Cursor& at) {
  if (at.node().kind == Node::Kind::map) return {read_exposure(at)};
  std::vector<Exposure> exposures;
  for (const Cursor& item : at.one_or_more()) exposures.push_back(read_exposure(item));
  return exposures;
}

std::string read_tolerations(const Cursor& at) {
  JsonArray tolerations;
  for (const Cursor& item : at.items()) {
    item.allow({"key", "operator", "value", "effect", "tolerationSeconds"});
    JsonObject toleration = json_object(item.text_map());
    if (item["tolerationSeconds"]) toleration["tolerationSeconds"] = item["tolerationSeconds"].integer();
    tolerations.emplace_back(std::move(toleration));
  }
  return tolerations.empty() ? "" : to_json_text(tolerations);
}

PodOptions read_pod_options(const Cursor& at) {
  return {.prefix = at["pod_prefix"].text_or(""),
          .labels = at["labels"].text_map(),
          .annotations = at["annotations"].text_map(),
          .node_selector = at["node_selector"].text_map(),
          .exclude_nodes = at["exclude_nodes"].texts(),
          .pull_secrets = at["pull_secrets"].texts(),
          .service_account = at["service_account"].text_or(""),
          .tolerations = read_tolerations(at["tolerations"]),
          .overlay = at["pod"].entries().empty() ? "" : to_json_text(to_json(at["pod"].node())),
          .run_as_user = at["run_as_user"] ? std::optional(at["run_as_user"].integer()) : std::nullopt,
          .together = at["together"].text_or(""),
          .spread = at["spread"].text_or("")};
}

RoleSpec read_role(const Cursor& at, const fs::path& folder) {
  at.allow(container_keys(
      {"replicas",      "after",          "ports",           "ready",       "min_ready",   "restart",
       "stop",          "init",           "sidecars",        "volumes",     "files",       "collect",
       "expose",        "container_name", "pod_prefix",      "labels",      "annotations", "node_selector",
       "exclude_nodes", "pull_secrets",   "service_account", "tolerations", "run_as_user", "pod",
       "hosts",         "remote_shell",   "finish_within",   "together",    "spread"}));
  RoleSpec role{.name = at.key(),
                .replicas = at["replicas"] ? at["replicas"].integer() : 1,
                .main = read_container(at, at["container_name"].text_or("")),
                .after = at["after"].texts(),
                .ports = read_ports(at["ports"]),
                .ready = read_probe(at["ready"]),
                .min_ready = at["min_ready"] ? std::optional(at["min_ready"].integer()) : std::nullopt,
                .restart = read_restart(at["restart"]),
                .stop = read_stop(at["stop"]),
                .init = read_containers(at["init"]),
                .sidecars = read_containers(at["sidecars"]),
                .expose = read_exposures(at["expose"]),
                .pod = read_pod_options(at),
                .hosts = at["hosts"].texts(),
                .remote_shell = at["remote_shell"].flag()};
  if (at["finish_within"]) role.finish_within = at["finish_within"].duration();
  for (const Cursor& entry : at["volumes"].entries()) role.volumes.push_back(read_volume(entry, folder));
  role.files = read_deliveries(at["files"].one_or_more(), folder);
  for (const Cursor& item : at["collect"].one_or_more()) role.collect.push_back(read_collection(item));
  return role;
}

void read_mpi(const Cursor& at, TaskSpec& task) {
  task.place = TaskSpec::Place::mpi;
  if (!at.is_scalar()) at.allow({"role", "slots", "launcher", "mpirun", "args"});
  task.role = (at.is_scalar() ? at : at.require("role")).text();
  if (at["slots"]) task.mpi.slots = at["slots"].integer();
  task.mpi.beside_coordinator = at["launcher"] && at["launcher"].choice({"replica", "coordinator"}) == 1;
  task.mpi.mpirun = at["mpirun"].text_or("mpirun");
  task.mpi.args = at["args"].texts();
}

TaskSpec read_task(const Cursor& at, std::string name) {
  at.allow({"command", "each", "mpi", "env", "workdir", "after", "ports", "ready", "restart", "stop", "container",
            "expose", "optional"});
  TaskSpec task{.name = std::move(name),
                .command = read_command(at.require("command")),
                .after = at["after"].texts(),
                .ports = read_ports(at["ports"]),
                .ready = read_probe(at["ready"]),
                .restart = read_restart(at["restart"]),
                .stop = read_stop(at["stop"]),
                .container = at["container"].text_or(""),
                .expose = read_exposures(at["expose"]),
                .optional = at["optional"].flag()};
  for (const Cursor& entry : at["env"].entries()) task.env[entry.key()] = read_value(entry);
  if (at["workdir"]) task.workdir = read_value(at["workdir"]);
  if (at["each"] && at["mpi"]) at["mpi"].fail("give each or mpi, not both");
  if (at["mpi"]) read_mpi(at["mpi"], task);
  if (at["each"]) {
    task.place = TaskSpec::Place::each;
    task.role = at["each"].text();
  }
  return task;
}

}  // namespace

Plan parse_plan(std::string_view text, const std::string& file, const std::string& name) {
  return read_plan(parse_document(text, file), file, name);
}

Plan read_plan(const Node& document, const std::string& file, const std::string& name) {
  const fs::path folder = fs::path(file).parent_path();
  Plan plan;
  const Cursor root(document, file, plan.origins);
  root.allow({"name", "roles", "tasks", "until", "ready_after", "deadline", "stall", "restart_limit", "labels",
              "annotations", "queue", "min_available", "suspend"});
  for (const Cursor& entry : root["roles"].entries()) plan.roles.push_back(read_role(entry, folder));
  for (const Cursor& entry : root["tasks"].entries()) plan.tasks.push_back(read_task(entry, entry.key()));
  if (plan.roles.empty() && plan.tasks.empty()) root.fail("the session has no roles and no tasks");
  plan.name = name.empty() ? root.require("name").text() : name;
  plan.until_any = root["until"].node().kind == Node::Kind::map;
  if (plan.until_any) root["until"].allow({"any"});
  plan.until = plan.until_any ? root["until"].require("any").text() : root["until"].text_or("");
  plan.queue = root["queue"].text_or("");
  if (root["min_available"]) plan.min_available = root["min_available"].integer();
  plan.suspended = root["suspend"].flag();
  plan.ready_after = root["ready_after"].texts();
  if (root["deadline"]) plan.deadline = root["deadline"].duration();
  if (root["stall"]) plan.stall = root["stall"].duration();
  if (root["restart_limit"]) plan.restart_limit = root["restart_limit"].integer();
  plan.labels = root["labels"].text_map();
  plan.annotations = root["annotations"].text_map();
  validate(plan);
  return plan;
}

TaskSpec parse_task(const std::string& name, std::string_view text) {
  const std::string file = "request";
  const Node document = parse_document(text, file);
  Labels origins;
  return read_task(Cursor(document, file, origins, "tasks." + name), name);
}

}  // namespace muster
