#include "session/live_graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "backend/capacity.hpp"
#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"
#include "runtime/socket.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {
using enum Reference::Kind;

std::vector<Reference> host_references(const Plan& plan, const std::string& name) {
  std::vector<Reference> found;
  for (const KeyedValue& keyed : values_of(plan, name)) {
    for (Reference& reference : keyed.value->references()) {
      const Reference::Kind kind = reference.kind;
      if (kind == host || kind == hosts || kind == address || kind == addresses) found.push_back(std::move(reference));
    }
  }
  return found;
}

Target target_of(const Plan& plan, const Reference& reference, const std::string& holder) {
  Target target = find_target(plan, reference.target.empty() ? holder : reference.target).value_or(Target{});
  if (reference.replica) target.replica = reference.replica;
  return target;
}

void erase_named(Plan& plan, const std::string& name) {
  std::erase_if(plan.roles, [&](const RoleSpec& role) { return role.name == name; });
  std::erase_if(plan.tasks, [&](const TaskSpec& task) { return task.name == name; });
}

}  // namespace

LiveGraph::LiveGraph(Plan plan, Backend& backend) : plan_(std::move(plan)), backend_(backend) {
  check(plan_);
  for (const RoleSpec& role : plan_.roles) make_unit(role.name);
  for (const TaskSpec& task : plan_.tasks) make_unit(task.name);
}

void LiveGraph::check(const Plan& plan) const {
  validate(plan);
  backend_.check(plan);
  // The first plan may be for a dry run or for a coordinator elsewhere, so it is checked when it runs.
  if (!units_.empty()) check_descriptors(plan, backend_.is_local());
  for (const RoleSpec& role : plan.roles) {
    for (const Transfer& file : role.files) {
      if (std::error_code absent; units_.contains(role.name) || std::filesystem::exists(file.local, absent)) continue;
      refuse(plan, "roles." + role.name + ".files", file.local + " does not exist");
    }
  }
}

std::shared_ptr<Unit> LiveGraph::make_unit(const std::string& name) {
  const auto unit = units_[name] = std::make_shared<Unit>();
  unit->name = name;
  unit->services = services_of(plan_, name);
  if (const RoleSpec* role = find_role(plan_, name)) unit->role = *role;
  if (const TaskSpec* task = find_task(plan_, name)) unit->task = *task;
  set_width(*unit);
  return unit;
}

void LiveGraph::set_width(Unit& unit) {
  const bool numbered = !unit.task || unit.task->place == TaskSpec::Place::each;
  unit.width = width_of(plan_, unit.name);
  for (int number = static_cast<int>(unit.instances.size()); number < unit.width; ++number) {
    Instance& instance = unit.instances.emplace_back();
    instance.unit = &unit;
    instance.index = number;
    instance.member = {
        .name = numbered ? replica_name(unit.name, number) : unit.name, .unit = unit.name, .is_replica = !unit.task};
  }
  for (Instance& instance : unit.instances) {
    instance.retired = instance.index >= unit.width;
    instance.changed.notify();
  }
  unit.grown.notify();
}

void LiveGraph::resize(Unit& unit, int replicas) {
  const auto refuse_if = [&](bool holds, const std::string& why) {
    if (holds) throw InputError(fmt::format("{} cannot be scaled: {}", unit.name, why));
  };
  refuse_if(!unit.role, "it is a task");
  refuse_if(plan_.until == unit.name, "its end is the session's");
  for (const TaskSpec& task : plan_.tasks) refuse_if(task.role == unit.name, "the task " + task.name + " runs in it");
  for (const ServicePlan& service : unit.services) refuse_if(service.replica.has_value(), "each replica has a Service");
  for (const Instance& instance : unit.instances)
    refuse_if(instance.retired && instance.kept, instance.member.name + " is still being removed");
  Plan next = plan_;
  RoleSpec& role =
      *std::find_if(next.roles.begin(), next.roles.end(), [&](const RoleSpec& each) { return each.name == unit.name; });
  role.replicas = replicas;
  if (role.min_ready) role.min_ready = std::min(*role.min_ready, replicas);
  check(next);
  // Running replicas refer to this very spec.
  if (RoleSpec* live = unit.role ? &*unit.role : nullptr)
    std::tie(live->replicas, live->min_ready) = std::tie(role.replicas, role.min_ready);
  plan_ = std::move(next);
  set_width(unit);
}

std::shared_ptr<Unit> LiveGraph::add(RoleSpec role) {
  Plan next = plan_;
  next.roles.push_back(std::move(role));
  check(next);
  plan_ = std::move(next);
  return make_unit(plan_.roles.back().name);
}

std::shared_ptr<Unit> LiveGraph::add(TaskSpec task) {
  Plan next = plan_;
  next.tasks.push_back(std::move(task));
  check(next);
  plan_ = std::move(next);
  return make_unit(plan_.tasks.back().name);
}

void LiveGraph::check_removal(const std::string& name) const {
  Plan next = plan_;
  erase_named(next, name);
  try {
    validate(next);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is still needed; without it, {}", name, error.what()));
  }
}

void LiveGraph::erase(const std::string& name) {
  erase_named(plan_, name);
  units_.erase(name);
}

std::shared_ptr<Unit> LiveGraph::unit(const std::string& name) const {
  if (const auto found = units_.find(name); found != units_.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(units_.size());
  for (const auto& entry : units_) names.push_back(entry.first);
  throw InputError(fmt::format("unknown role or task \"{}\"; {}", name, suggest(name, names)));
}

Unit* LiveGraph::home_of(const Unit& unit) const {
  if (unit.task && unit.task->place == TaskSpec::Place::coordinator) return nullptr;
  return this->unit(unit.task ? unit.task->role : unit.name).get();
}

/// A `lasting` address must still hold after the replica has been replaced, which an IP address does not.
std::string LiveGraph::host(const Unit& unit, int index, bool lasting) const {
  const Unit* home = home_of(unit);
  if (home == nullptr || !home->role) return backend_.coordinator_host();
  const std::string& known = home->instances.at(index).member.host;
  const bool may_move = home->role->restart.when != Restart::When::never;
  return known.empty() || (lasting && may_move) ? backend_.stable_host(*home->role, index) : known;
}

int LiveGraph::port(const Unit& unit, int index, const std::string& name) {
  return backend_.port(unit.instances.at(index).member.name + "." + name, ports_of(plan_, unit.name).at(name));
}

std::string LiveGraph::address(const Unit& unit, int index, const std::string& port) {
  return join_host_port(host(unit, index, false), this->port(unit, index, port));
}

std::string LiveGraph::describe_ready(const Unit& unit, const std::string& what) const {
  std::vector<std::string> found;
  for (const Instance& instance : unit.instances) {
    if (!unit.role || instance.retired || instance.member.state != Member::State::ready) continue;
    found.push_back(what == "pods" ? pod_name(plan_.name, *unit.role, instance.index) : instance.member.host);
  }
  return what == "count" ? std::to_string(found.size()) : to_json_text(json_array(found));
}

std::string LiveGraph::resolve(const Reference& reference, const Unit& holder, int index) {
  using Kind = Reference::Kind;
  if (reference.kind == Kind::session) return plan_.name;
  if (reference.kind == Kind::index) return std::to_string(index + reference.offset);
  // An mpi task is one instance, though each replica evaluates its command.
  if (reference.kind == Kind::restarts)
    return std::to_string(holder.instances.at(index % holder.instances.size()).member.restarts);
  if (reference.kind == Kind::variable) return backend_.variable(reference.name);
  const Unit* home = home_of(holder);
  if (reference.kind == Kind::workspace || reference.kind == Kind::volume) {
    if (home == nullptr || !home->role) return "";
    const RoleSpec& role = *home->role;
    for (const Volume& each : role.volumes) {
      if (each.name == reference.name) return backend_.volume_path(role, index, each);
    }
    return backend_.workspace(role, index);
  }
  const Target target = target_of(plan_, reference, holder.name);
  const Unit& other = *unit(target.name);
  const int width = other.width;
  if (reference.kind == Kind::ready) return describe_ready(other, reference.name);
  if (reference.kind == Kind::replicas) {
    return std::to_string(reference.target.empty() && home != nullptr ? home->width : width);
  }
  const int first = target.replica.value_or(reference.target.empty() && index < width ? index : 0);
  if (reference.kind == Kind::port) return std::to_string(port(other, first, reference.name));
  const bool all = reference.kind == Kind::hosts || reference.kind == Kind::addresses;
  std::vector<std::string> parts;
  for (int number = all ? 0 : first; number < (all ? width : first + 1); ++number) {
    // Cluster DNS may not serve the coordinator's machine.
    const std::string name = host(other, number, home != nullptr);
    parts.push_back(reference.name.empty() ? name : join_host_port(name, port(other, number, reference.name)));
  }
  return join(parts, ",");
}

Evaluator LiveGraph::evaluator(const Unit& holder, int index) {
  return [this, &holder, index](const Value& value) {
    return value.evaluate([&](const Reference& reference) { return resolve(reference, holder, index); });
  };
}

Task<> LiveGraph::await_addresses(const Unit& holder) {
  if (backend_.is_local()) co_return;
  for (const Reference& reference : host_references(plan_, holder.name)) {
    Unit* home = home_of(*unit(target_of(plan_, reference, holder.name).name));
    // A role that waits for nothing itself cannot be waiting for the holder.
    if (home == nullptr || !home->role || !prerequisites_of(plan_, home->name).empty() ||
        !host_references(plan_, home->name).empty())
      continue;
    for (int number = 0; number < home->width; ++number) {
      Instance& instance = home->instances.at(number);
      // With `min_ready`, some replicas may never get an address.
      co_await race(instance.changed.until([&] { return !instance.member.host.empty() || instance.retired; }),
                    home->ready.wait());
    }
  }
}

}  // namespace muster
