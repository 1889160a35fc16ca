#include "plan/graph.hpp"

#include <algorithm>

#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

template <class Spec>
const Spec* find_named(const std::vector<Spec>& specs, std::string_view name) {
  const auto found = std::find_if(specs.begin(), specs.end(), [&](const Spec& spec) { return spec.name == name; });
  return found == specs.end() ? nullptr : &*found;
}

void add_command(std::vector<KeyedValue>& found, const std::string& key, const std::vector<Value>& command) {
  for (std::size_t at = 0; at < command.size(); ++at) found.push_back({key + "." + std::to_string(at), &command[at]});
}

template <class Program>
void add_program(std::vector<KeyedValue>& found, const std::string& prefix, const Program& program) {
  add_command(found, prefix + "command", program.command);
  for (const auto& [name, value] : program.env) found.push_back({(prefix + "env.").append(name), &value});
  found.push_back({prefix + "workdir", &program.workdir});
  if constexpr (std::is_same_v<Program, Container>) {
    if (program.args) add_command(found, prefix + "args", *program.args);
  }
}

}  // namespace

const RoleSpec* find_role(const Plan& plan, std::string_view name) { return find_named(plan.roles, name); }
const TaskSpec* find_task(const Plan& plan, std::string_view name) { return find_named(plan.tasks, name); }

int width_of(const Plan& plan, std::string_view name) {
  const TaskSpec* task = find_task(plan, name);
  if (task != nullptr && task->place != TaskSpec::Place::each) return 1;
  const RoleSpec* role = find_role(plan, task != nullptr ? task->role : name);
  return role != nullptr ? role->replicas : 0;
}

const Ports& ports_of(const Plan& plan, std::string_view name) {
  static const Ports none;
  if (const RoleSpec* role = find_role(plan, name)) return role->ports;
  const TaskSpec* task = find_task(plan, name);
  return task != nullptr ? task->ports : none;
}

std::vector<std::string> prerequisites_of(const Plan& plan, std::string_view name) {
  if (const RoleSpec* role = find_role(plan, name)) {
    std::vector<std::string> names = role->after;
    names.insert(names.end(), role->hosts.begin(), role->hosts.end());
    names.insert(names.end(), role->after_success.begin(), role->after_success.end());
    return names;
  }
  const TaskSpec* task = find_task(plan, name);
  if (task == nullptr) return {};
  std::vector<std::string> names = task->after;
  if (task->place != TaskSpec::Place::coordinator) names.push_back(task->role);
  return names;
}

bool is_idle(const RoleSpec& role) { return role.main.command.empty() && !role.main.args; }

std::string chief_of(const Plan& plan) {
  const TaskSpec* task = find_task(plan, plan.until);
  const bool numbered = task != nullptr ? task->place == TaskSpec::Place::each : find_role(plan, plan.until) != nullptr;
  return numbered ? replica_name(plan.until, 0) : plan.until;
}

std::int64_t gpus_of(const Plan& plan) {
  std::int64_t count = 0;
  for (const RoleSpec& role : plan.roles) {
    count += role.replicas * count_gpus(role.main.resources.limits);
    for (const Container& sidecar : role.sidecars) count += role.replicas * count_gpus(sidecar.resources.limits);
  }
  return count;
}

std::optional<Target> find_target(const Plan& plan, std::string_view text) {
  if (find_role(plan, text) != nullptr || find_task(plan, text) != nullptr) return Target{std::string(text)};
  const auto replica = split_replica_name(text);
  if (!replica || replica->second >= width_of(plan, replica->first)) return std::nullopt;
  return Target{replica->first, replica->second};
}

Target target_of(const Plan& plan, const Reference& reference, const std::string& holder) {
  Target target = find_target(plan, reference.target.empty() ? holder : reference.target).value_or(Target{});
  if (reference.replica) target.replica = reference.replica;
  return target;
}

std::vector<KeyedValue> values_of(const Plan& plan, std::string_view name) {
  std::vector<KeyedValue> found;
  if (const TaskSpec* task = find_task(plan, name)) {
    add_program(found, "", *task);
    if (task->ready) add_command(found, "ready.exec", task->ready->command);
  } else if (const RoleSpec* role = find_role(plan, name)) {
    add_program(found, "", role->main);
    for (const Container& step : role->init) add_program(found, "init." + step.name + ".", step);
    for (const Container& sidecar : role->sidecars) add_program(found, "sidecars." + sidecar.name + ".", sidecar);
    if (role->ready) add_command(found, "ready.exec", role->ready->command);
    for (const Transfer& file : role->files) found.push_back({"files", &file.remote});
    for (const Transfer& result : role->collect) found.push_back({"collect", &result.remote});
  }
  return found;
}

std::string pod_name(const std::string& session, const RoleSpec& role, int index) {
  const PodOptions& pod = role.pod;
  if (!pod.name.empty()) return pod.name;
  return replica_name(pod.prefix.empty() ? session + "-" + role.name : pod.prefix, index + pod.first_number);
}

std::string pod_host(const std::string& session, const RoleSpec& role, int index) {
  const Json overlay =
      contains(role.pod.overlay, "subdomain") ? parse_json(role.pod.overlay).value_or(nullptr) : nullptr;
  const std::string subdomain = Field(overlay)["subdomain"].text();
  return pod_name(session, role, index) + "." + (subdomain.empty() ? session : subdomain);
}

bool follows_an_end(const RoleSpec& role) {
  return !role.after_success.empty() || role.parallelism.value_or(role.replicas) < role.replicas;
}

const std::string& main_container_name(const RoleSpec& role) {
  return role.main.name.empty() ? role.name : role.main.name;
}

std::vector<ServicePlan> services_of(const Plan& plan, const std::string& name) {
  const TaskSpec* task = find_task(plan, name);
  const RoleSpec* role = find_role(plan, task != nullptr ? task->role : name);
  std::vector<ServicePlan> services;
  if (role == nullptr) return services;
  const Ports& ports = ports_of(plan, name);
  for (const Exposure& exposure : task != nullptr ? task->expose : role->expose) {
    ServicePlan whole{.name = exposure.name.empty() ? plan.name + "-" + name : exposure.name,
                      .exposure = exposure,
                      .role = role->name,
                      .subject = name};
    if (exposure.ports.empty()) whole.ports.assign(ports.begin(), ports.end());
    for (const std::string& port : exposure.ports) whole.ports.emplace_back(port, ports.at(port));
    if (task != nullptr && task->place == TaskSpec::Place::mpi) whole.replica = 0;
    if (!exposure.per_replica) services.push_back(whole);
    for (int index = 0; exposure.per_replica && index < width_of(plan, name); ++index) {
      ServicePlan& own = services.emplace_back(whole);
      own.name = replica_name(whole.name, index);
      own.subject = replica_name(name, index);
      own.replica = index;
    }
  }
  return services;
}

Restart made_in_place(Restart policy) {
  if (!std::exchange(policy.in_place, true) && policy.backoff == Restart().backoff) policy.backoff = {};
  return policy;
}

}  // namespace muster
