#include "recipes/mars/cluster.hpp"

#include <fmt/core.h>

#include "plan/pod_fields.hpp"
#include "recipes/jupyter.hpp"
#include "recipes/mars/service_py.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster::mars {
namespace {
using Kind = Reference::Kind;

/// As PyODPS's scheduler has it.
constexpr int usual_idle_timeout = 3 * 3600;

Reference own_port(const char* name) { return {.kind = Kind::port, .name = name}; }

class Layout {
 public:
  Layout(Settings settings, bool local) : settings_(std::move(settings)), local_(local) {
    if (settings_.image == "mars" && settings_.image_registry.empty())
      settings_.image = settings_.xorbits ? "xprobe/xorbits" : "marsproject/mars";
    if (settings_.image == "mars" && settings_.xorbits) settings_.image = "xorbits";
    // Today's schedulers serve the web API themselves.
    for (const auto& [name, value] : settings_.web_env) settings_.parts.at("scheduler").env[name] = value;
  }

  [[nodiscard]] Plan plan() const {
    Plan plan{.name = settings_.name, .roles = {scheduler(), worker()}, .until = "scheduler-0", .type = "mars"};
    if (settings_.parts.at("notebook").replicas > 0) plan.roles.push_back(notebook());
    if (settings_.parts.at("coordinator").replicas > 0) plan.roles.push_back(coordinator());
    return plan;
  }

 private:
  /// Schedulers must know each other before any has an IP address, and all must spell an address alike.
  [[nodiscard]] Value scheduler_host(const Value& index) const {
    return local_ ? "127.0.0.1" : Value::join({settings_.name + "-scheduler-", index});
  }

  [[nodiscard]] Value schedulers() const {
    std::vector<Value> addresses;
    addresses.reserve(settings_.parts.at("scheduler").replicas);
    for (int index = 0; index < settings_.parts.at("scheduler").replicas; ++index) {
      addresses.push_back(Value::join(
          {scheduler_host(std::to_string(index)), Reference{Kind::port, "scheduler", index, "service"}}, ":"));
    }
    return Value::join(addresses, ",");
  }

  [[nodiscard]] RoleSpec role(const std::string& name) const {
    const Part& part = settings_.parts.at(name);
    RoleSpec made{.name = name, .replicas = part.replicas, .volumes = settings_.volumes};
    Container& main = made.main;
    main.image = settings_.full_image(settings_.xorbits ? "v0.8.2-py3.11" : "v0.10.0");
    main.resources = part.resources(name == "worker");
    if (main.resources.limits.contains("memory")) made.pod.annotations[memory_setting_annotation] = name + "_mem";
    main.env = {part.env.begin(), part.env.end()};
    main.env.emplace("MARS_POD_ROLE", name == "coordinator" ? "gscoordinator" : name);
    if (!part.cpu.empty())
      main.env.insert(
          {{"MARS_CPU_TOTAL", std::to_string(part.cores())}, {"MKL_NUM_THREADS", std::to_string(part.cores())}});
    if (part.memory > 0) main.env.emplace("MARS_MEMORY_TOTAL", std::to_string(part.memory));
    made.pod.exclude_nodes = settings_.node_blacklist;
    made.pod.labels = {{"mars/service-type", name == "coordinator" ? "gscoordinator" : "mars" + name}};
    if (local_) return made;
    main.stored_env["MARS_CONTAINER_IP"] = {StoredValue::Kind::value_from,
                                            R"({"fieldRef":{"fieldPath":"status.podIP"}})"};
    if (settings_.pre_stop.empty()) return made;

    JsonObject overlay;
    overlay["containers"].emplace_array().emplace_back(
        JsonObject{{"name", name}, {"lifecycle", pre_stop_hook(settings_.pre_stop)}});
    made.pod.overlay = to_json_text(overlay);
    return made;
  }

  [[nodiscard]] RoleSpec service(const std::string& name, const std::string& kind, const Value& host,
                                 int idle_timeout) const {
    RoleSpec made = role(name);
    made.ports = {{"service", 7103}};
    made.ready = Probe{.kind = Probe::Kind::log, .text = kind + " serves at "};
    made.stop.grace = std::chrono::seconds(30);
    std::vector<Value>& command = made.main.command;
    command = {settings_.python,
               "-c",
               service_py,
               settings_.xorbits ? "xorbits._mars" : "mars",
               kind,
               std::to_string(idle_timeout),
               to_json_text(json_array(local_ ? settings_.pre_stop : std::vector<std::string>())),
               "--host",
               host,
               "--ports",
               own_port("service"),
               "--supervisors",
               schedulers()};
    if (!settings_.log_level.empty()) command.emplace_back("--log-level=" + settings_.log_level);
    if (!settings_.log_format.empty()) command.emplace_back("--log-format=" + settings_.log_format);
    if (!settings_.log_conf.empty()) made.files = {{settings_.log_conf, "logging.conf"}};
    if (!settings_.modules.empty()) made.main.env["MARS_LOAD_MODULES"] = join(settings_.modules, ",");
    return made;
  }

  [[nodiscard]] RoleSpec scheduler() const {
    RoleSpec made = service("scheduler", "supervisor", scheduler_host(Reference{Kind::index}),
                            settings_.idle_timeout.value_or(usual_idle_timeout));
    made.ports["web"] = 7104;
    made.main.command.insert(made.main.command.end(), {"--web-port", own_port("web")});
    made.expose = {{.type = "Headless", .per_replica = true, .unready = true},
                   {.type = settings_.service_type, .name = settings_.name + "-web", .ports = {"web"}}};
    return made;
  }

  [[nodiscard]] RoleSpec worker() const {
    const Part& part = settings_.parts.at("worker");
    RoleSpec made =
        service("worker", "worker",
                local_ ? Value("127.0.0.1") : Reference{.kind = Kind::variable, .name = "MARS_CONTAINER_IP"}, 0);
    made.hosts = {"scheduler"};
    made.min_ready = settings_.min_workers;
    made.restart.when = Restart::When::on_failure;
    made.main.command.emplace_back(fmt::format("--n-cpu={}", part.cores()));
    if (part.memory > 0) made.main.command.emplace_back(fmt::format("--mem-bytes={}", part.memory));
    const std::string cache = settings_.cache > 0 ? std::to_string(settings_.cache) : "";
    if (!cache.empty()) made.main.env.emplace("MARS_CACHE_MEM_SIZE", cache);
    // Mars counts a chunk before it is serialised, and keeps its locks there too.
    made.volumes.push_back({.name = "mars-shared",
                            .kind = Volume::Kind::memory,
                            .path = "/dev/shm",
                            .size = cache.empty() ? "" : std::to_string(settings_.cache + settings_.cache / 4)});
    made.main.env["MUSTER_MARS_STORE"] = Reference{.kind = Kind::volume, .name = "mars-shared"};
    std::vector<Value> folders;
    for (const Volume& volume : settings_.spill_volumes()) {
      made.volumes.push_back(volume);
      folders.emplace_back(Reference{.kind = Kind::volume, .name = volume.name});
    }
    if (!folders.empty()) made.main.env["MARS_SPILL_DIRS"] = Value::join(folders, ":");
    return made;
  }

  [[nodiscard]] RoleSpec client(const std::string& name, const char* port) const {
    RoleSpec made = role(name);
    made.main.env["MARS_ENDPOINT"] = Value::join({"http://", Reference{Kind::address, "scheduler", 0, "web"}});
    made.after = {"scheduler"};
    made.ready = Probe{.port = port};
    made.expose = {{.type = settings_.service_type}};
    made.restart.when = Restart::When::on_failure;
    return made;
  }

  [[nodiscard]] RoleSpec notebook() const {
    RoleSpec made = client("notebook", "http");
    made.ports = {{"http", 8888}};
    made.main.private_env = {"JUPYTER_TOKEN"};
    made.main.command = {"sh",
                         "-c",
                         jupyter_script,
                         settings_.python,
                         local_ ? "--ip=127.0.0.1" : "--ip=0.0.0.0",
                         Value::join({"--port=", own_port("http")})};
    if (!local_) made.main.workdir = Reference{Kind::workspace};
    return made;
  }

  [[nodiscard]] RoleSpec coordinator() const {
    RoleSpec made = client("coordinator", "service");
    made.after.emplace_back("worker");
    made.ports = {{"service", coordinator_port}, {"gateway", gateway_port}};
    made.main.env.insert(
        {{"GS_COORDINATOR_PORT", own_port("service")}, {"GS_COORDINATOR_GATEWAY_PORT", own_port("gateway")}});
    std::vector<Value>& command = made.main.command;
    command.assign(settings_.coordinator_command.begin(), settings_.coordinator_command.end());
    if (command.empty()) command = {settings_.python, "-m", fmt::format("{}.gscoordinator", deploy_package)};
    const auto ready = [](const char* what) {
      return Reference{.kind = Kind::ready, .target = "worker", .name = what};
    };
    command.push_back(
        coordinator_argument(own_port("service"), own_port("gateway"), ready("pods"), ready("ips"), ready("count")));
    return made;
  }

  Settings settings_;
  bool local_;
};

}  // namespace

Plan plan_of(Settings settings, bool local) { return Layout(std::move(settings), local).plan(); }

}  // namespace muster::mars
