#include "plan/validate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <set>

#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/pod_fields.hpp"
#include "plan/quantity.hpp"
#include "plan/template.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr std::size_t most_units = 1000;

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

template <class Spec>
std::vector<std::string> names_of(const std::vector<Spec>& specs) {
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const Spec& spec : specs) names.push_back(spec.name);
  return names;
}

/// Checks the keys below one key of a plan.
class Checker {
 public:
  Checker(const Plan& plan, std::string key) : plan_(plan), key_(std::move(key)) {}

  Checker operator/(const std::string& step) const { return {plan_, key_.empty() ? step : key_ + "." + step}; }
  [[noreturn]] void fail(const std::string& message) const { refuse(plan_, key_, message); }
  void require(bool holds, const std::string& message) const {
    if (!holds) fail(message);
  }

  void name(const std::string& text) const {
    require(is_dns_label(text), fmt::format("\"{}\" is not a valid name: use up to 63 lower-case letters, digits and "
                                            "dashes, with no dash at either end",
                                            text));
  }

  void among(const std::string& what, const std::string& text, const std::vector<std::string>& choices) const {
    if (std::find(choices.begin(), choices.end(), text) != choices.end()) return;
    fail(fmt::format("unknown {} \"{}\"; {}", what, text, suggest(text, choices)));
  }

  void names_role(const char* key, const std::string& text) const {
    if (find_role(plan_, text) == nullptr) (*this / key).among("role", text, names_of(plan_.roles));
  }

  void range(int value, int lowest, int highest) const {
    require(value >= lowest && value <= highest, fmt::format("{} is not between {} and {}", value, lowest, highest));
  }

  void labels(const Labels& entries, bool any_value = false) const {
    for (const auto& [key, value] : entries) {
      (*this / key).require(is_label_key(key), "this is not a valid Kubernetes key");
      (*this / key)
          .require(!key.starts_with("muster/") || key == memory_setting_annotation,
                   "keys that start with muster/ are muster's own");
      (*this / key)
          .require(any_value || is_label_value(value),
                   "a label's value is up to 63 letters, digits, dashes, dots and underscores");
    }
  }

  void quantity(const std::string& resource, const std::string& text) const {
    const std::string problem = quantity_problem(resource, text);
    require(problem.empty(), problem);
  }

  void role(const RoleSpec& spec) const {
    unit(spec);
    (*this / "replicas").range(spec.replicas, 1, most_replicas);
    if (spec.min_ready) (*this / "min_ready").range(*spec.min_ready, 1, spec.replicas);
    if (spec.parallelism) (*this / "parallelism").range(*spec.parallelism, 1, most_replicas);
    (*this / "replicas").require(spec.pod.name.empty() || spec.replicas == 1, "a role that names its pod has only one");
    for (const std::string& other : spec.after_success) names_role("after_success", other);
    containers(spec);
    for (const std::string& other : spec.hosts) names_role("hosts", other);
    (*this / "remote_shell")
        .require(!spec.remote_shell || !spec.hosts.empty(), "it leads to the roles in `hosts`, but there are none");
    (*this / "args")
        .require(!spec.main.args || (spec.files.empty() && spec.stop.signal == SIGTERM),
                 "`files` and a stop signal need a `command`, instead of the image's entrypoint");
    for (const Volume& each : spec.volumes) (*this / "volumes" / each.name).volume(each);
    for (const Transfer& file : spec.files) (*this / "files").remote_path(file.remote);
    for (const Transfer& result : spec.collect) (*this / "collect").remote_path(result.remote);

    (*this / "labels").labels(spec.pod.labels);
    (*this / "annotations").labels(spec.pod.annotations, true);
    (*this / "node_selector").labels(spec.pod.node_selector);
    for (const auto& [key, domain] : {std::pair{"together", spec.pod.together}, {"spread", spec.pod.spread}})
      (*this / key).require(domain.empty() || !topology_key(domain).empty(), what_a_domain_is);
    (*this / "spread").require(!domains_conflict(spec.pod.together, spec.pod.spread), why_domains_conflict);
    if (spec.pod.run_as_user) (*this / "run_as_user").range(*spec.pod.run_as_user, 0, 2147483647);
  }

  void task(const TaskSpec& spec) const {
    if (spec.place != TaskSpec::Place::coordinator) {
      names_role(spec.place == TaskSpec::Place::each ? "each" : "mpi", spec.role);
    }
    unit(spec);
    (*this / "command").require(!spec.command.empty(), "a task needs a command");
    (*this / "env").variables(keys_of(spec.env));
    (*this / "mpi" / "slots").range(spec.mpi.slots, 1, 1024);
    (*this / "expose")
        .require(spec.expose.empty() || spec.place != TaskSpec::Place::coordinator,
                 "a task beside the coordinator has no pod to expose");
    if (spec.container.empty()) return;
    (*this / "container").require(spec.place == TaskSpec::Place::each, "only an each task can choose its container");
    const RoleSpec& home = *find_role(plan_, spec.role);
    std::vector<std::string> containers = names_of(home.sidecars);
    containers.push_back(main_container_name(home));
    (*this / "container").among("container", spec.container, containers);
  }

  void awaited(const std::string& text) const {
    among("role or task", text, all_names());
    const TaskSpec* other = find_task(plan_, text);
    require(other == nullptr || !other->optional, text + " is optional, so it might be waited for in vain");
  }

  [[nodiscard]] Target target(const std::string& text) const {
    std::optional<Target> found = find_target(plan_, text);
    if (!found) fail(fmt::format("unknown role, task or replica \"{}\"; {}", text, suggest(text, all_names())));
    return std::move(*found);
  }

 private:
  [[nodiscard]] std::vector<std::string> all_names() const {
    std::vector<std::string> names = names_of(plan_.roles);
    for (const TaskSpec& each : plan_.tasks) names.push_back(each.name);
    return names;
  }

  /// What roles and tasks have in common.
  template <class Spec>
  void unit(const Spec& spec) const {
    name(spec.name);
    const std::vector<std::string> names = all_names();
    require(std::count(names.begin(), names.end(), spec.name) == 1,
            fmt::format("the name \"{}\" is used twice; roles and tasks share one set of names", spec.name));
    if (const auto replica = split_replica_name(spec.name);
        replica && replica->second < width_of(plan_, replica->first)) {
      fail(fmt::format("\"{}\" is also the name of a replica of {}", spec.name, replica->first));
    }
    for (const std::string& other : spec.after) (*this / "after").awaited(other);
    for (const auto& [port, number] : spec.ports) {
      (*this / "ports" / port).name(port);
      (*this / "ports" / port).range(number, 1, 65535);
    }
    for (const Exposure& each : spec.expose) (*this / "expose").exposure(each, spec.ports);
    if (spec.ready) (*this / "ready").probe(*spec.ready, spec.ports);
    (*this / "restart" / "limit").range(spec.restart.limit, 0, 1000000);
    for (const auto& [key, value] : values_of(plan_, spec.name)) {
      for (const Reference& each : value->references()) (*this / key).reference(each, spec.name);
    }
  }

  void probe(const Probe& spec, const Ports& ports) const {
    if (spec.kind == Probe::Kind::tcp || spec.kind == Probe::Kind::http) among("port name", spec.port, keys_of(ports));
    require(spec.path.starts_with('/') && spec.path == printable(spec.path) &&
                spec.path.find_first_of(" \t\n") == std::string::npos,
            "the path must start with / and hold no spaces or control characters");
    require(spec.kind != Probe::Kind::exec || !spec.command.empty(), "the probe needs a command");
    require(spec.kind != Probe::Kind::log || (!spec.text.empty() && !contains(spec.text, "\n")),
            "the probe needs one line of text");
  }

  void reference(const Reference& wanted, const std::string& holder) const {
    using enum Reference::Kind;
    const std::string in = "in " + to_template(wanted) + ", ";
    const std::string& named = wanted.target.empty() ? holder : wanted.target;
    const std::string text = wanted.replica ? replica_name(named, *wanted.replica) : named;
    const std::optional<Target> found = find_target(plan_, text);
    if (!found) fail(fmt::format("{}unknown role, task or replica \"{}\"; {}", in, text, suggest(text, all_names())));
    if (wanted.kind == port || wanted.kind == address || wanted.kind == addresses) {
      const Ports& ports = ports_of(plan_, found->name);
      require(ports.contains(wanted.name), fmt::format("{}{} has no port \"{}\"; {}", in, found->name, wanted.name,
                                                       suggest(wanted.name, keys_of(ports))));
    }
    if (wanted.kind == ready) among("fact", wanted.name, {"count", "pods", "ips"});
    require(wanted.kind != variable || find_role(plan_, holder) != nullptr,
            in + "only a role's containers get variables from the cluster");
    if (wanted.kind != volume && wanted.kind != workspace) return;
    const TaskSpec* in_task = find_task(plan_, holder);
    const RoleSpec* home = find_role(plan_, in_task != nullptr ? in_task->role : holder);
    if (home == nullptr) fail(in + "a task beside the coordinator has no workspace or volumes");
    if (wanted.kind == volume) among("volume", wanted.name, names_of(home->volumes));
  }

  void variables(const std::vector<std::string>& names) const {
    for (const std::string& each : names) {
      const auto fits = [](char c) { return c > ' ' && c <= '~' && c != '='; };
      (*this / each)
          .require(!each.empty() && each[0] != '-' && std::all_of(each.begin(), each.end(), fits),
                   "a variable's name is ASCII, without = or spaces, and does not start with a dash");
    }
  }

  void amounts(const Labels& entries) const {
    for (const auto& [resource, amount] : entries) {
      if (!contains(resource, "/") && !resource.starts_with("hugepages-")) {
        (*this / resource).among("resource", resource, {"cpu", "memory", "gpu", "ephemeral-storage"});
      }
      (*this / resource).quantity(resource, amount);
    }
  }

  void container(const Container& spec) const {
    (*this / "env").variables(keys_of(spec.env));
    (*this / "env").variables(keys_of(spec.stored_env));
    (*this / "args")
        .require(!spec.args || spec.command.empty(),
                 "these are for the image's entrypoint; add them to the command instead");
    if (!spec.pull_policy.empty()) {
      (*this / "pull_policy").among("policy", spec.pull_policy, {"Always", "IfNotPresent", "Never"});
    }
    const Checker resources = *this / "resources";
    resources.amounts(spec.resources.requests);
    resources.amounts(spec.resources.limits);
    for (const auto& [resource, limit] : spec.resources.limits) {
      const auto request = spec.resources.requests.find(resource);
      // The margin forgives rounding, as between 0.1 and 100m.
      resources.require(request == spec.resources.requests.end() ||
                            parse_quantity(request->second) <= parse_quantity(limit).value_or(0) * (1 + 1e-12L),
                        "the request for " + resource + " is above its limit");
    }
  }

  void containers(const RoleSpec& spec) const {
    container(spec.main);
    (*this / "container_name").name(main_container_name(spec));
    std::set<std::string> used{main_container_name(spec)};
    for (const auto& [key, group] : {std::pair{"init", &spec.init}, {"sidecars", &spec.sidecars}}) {
      for (const Container& each : *group) {
        const Checker at = *this / key / each.name;
        at.name(each.name);
        at.require(used.insert(each.name).second, "another container of this role has the same name");
        (at / "command")
            .require(!each.command.empty() || each.args || !each.image.empty(),
                     "init steps and sidecars need a command, or an image of their own");
        at.container(each);
      }
    }
  }

  void volume(const Volume& spec) const {
    name(spec.name);
    (*this / "path").require(spec.path.starts_with('/'), "the path must be absolute");
    for (const auto& file : spec.files) (*this / "files").remote_path(file.first);
    (*this / "host_path")
        .require(spec.kind != Volume::Kind::host_path || spec.source.starts_with('/'), "the path must be absolute");
    if (spec.size.empty()) return;
    (*this / "size").quantity("size", spec.size);
    (*this / "size")
        .require(spec.kind == Volume::Kind::scratch || spec.kind == Volume::Kind::memory,
                 "only scratch and memory volumes take a size");
  }

  /// Locally an absolute path would be the user's own file, and in a pod it would not outlive the program.
  void remote_path(const Value& path) const {
    const std::string text = path.evaluate([](const Reference&) { return "x"; });
    const std::vector<std::string> steps = split(text, '/');
    require(!text.empty() && text != "." && text[0] != '/' && std::count(steps.begin(), steps.end(), "..") == 0,
            fmt::format("\"{}\" must name something in the workspace, or start with {{{{volume.NAME}}}}", text));
  }

  void exposure(const Exposure& spec, const Ports& ports) const {
    (*this / "type").among("type", spec.type, {"ClusterIP", "NodePort", "LoadBalancer", "Headless"});
    require(!ports.empty() || spec.type == "Headless", "there are no ports to expose");
    for (const std::string& port : spec.ports) (*this / "ports").among("port name", port, keys_of(ports));
    (*this / "annotations").labels(spec.annotations, true);
    (*this / "labels").labels(spec.labels);
  }

  const Plan& plan_;
  std::string key_;
};

void refuse_cycles(const Plan& plan, const std::string& name, std::vector<std::string>& path,
                   std::set<std::string>& cleared) {
  if (cleared.contains(name)) return;
  if (const auto first = std::find(path.begin(), path.end(), name); first != path.end()) {
    refuse(plan, (find_role(plan, name) != nullptr ? "roles." : "tasks.") + name + ".after",
           "these wait for each other: " + join({first, path.end()}, " -> ") + " -> " + name);
  }
  path.push_back(name);
  for (const std::string& other : prerequisites_of(plan, name)) refuse_cycles(plan, other, path, cleared);
  path.pop_back();
  cleared.insert(name);
}

}  // namespace

void refuse(const Plan& plan, const std::string& key, const std::string& message) {
  std::string known = key;
  while (!plan.origins.contains(known) && contains(known, ".")) known.resize(known.rfind('.'));
  const auto origin = plan.origins.find(known);
  throw InputError((origin == plan.origins.end() ? "" : origin->second + ": ") + key + ": " + message);
}

void validate(const Plan& plan) {
  const Checker root(plan, "");
  (root / "name").name(plan.name);
  (root / "name").require(plan.name[0] >= 'a', "a session's name must start with a letter");
  (root / "roles")
      .require(plan.roles.size() + plan.tasks.size() <= most_units,
               fmt::format("there are more roles and tasks than the limit of {}", most_units));
  std::int64_t members = 0;
  for (const RoleSpec& role : plan.roles) members += std::min(role.replicas, most_replicas);
  for (const TaskSpec& task : plan.tasks) {
    if (const RoleSpec* home = find_role(plan, task.role)) members += std::min(home->replicas, most_replicas);
  }
  (root / "roles")
      .require(members <= most_members,
               fmt::format("there are more replicas, and tasks in them, than the limit of {}", most_members));
  (root / "labels").labels(plan.labels);
  (root / "annotations").labels(plan.annotations, true);
  for (const RoleSpec& role : plan.roles) (root / "roles" / role.name).role(role);
  for (const TaskSpec& task : plan.tasks) (root / "tasks" / task.name).task(task);
  std::vector<std::string> path;
  std::set<std::string> cleared;
  for (const RoleSpec& role : plan.roles) refuse_cycles(plan, role.name, path, cleared);
  for (const TaskSpec& task : plan.tasks) refuse_cycles(plan, task.name, path, cleared);
  for (const std::string& name : plan.ready_after) (root / "ready_after").awaited(name);
  if (plan.stall && *plan.stall < std::chrono::seconds(1)) (root / "stall").fail("it must be at least 1s");
  if (plan.restart_limit) (root / "restart_limit").range(*plan.restart_limit, 0, std::numeric_limits<int>::max());
  (root / "queue").require(is_label_value(plan.queue), "this cannot be a queue's name");
  if (plan.min_available) (root / "min_available").range(*plan.min_available, 1, most_members);
  for (const Goal& goal : plan.goals) {
    (root / "goals").range(goal.count, 1, static_cast<int>(goal.names.size()));
    for (const std::string& name : goal.names) std::ignore = (root / "goals").target(name);
  }
  if (plan.until.empty()) return;
  (root / "until").awaited((root / "until").target(plan.until).name);
  const RoleSpec* last = find_role(plan, (root / "until").target(plan.until).name);
  (root / "until")
      .require(last == nullptr || !is_idle(*last),
               plan.until + " has no command, so it never ends; name a task instead");
}

}  // namespace muster
