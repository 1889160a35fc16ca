#include <fmt/core.h>

#include <algorithm>

#include "plan/graph.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"
#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using Stage = UnitState::Stage;

/// The roles whose replicas' addresses stand in a unit's values. An empty name stands for the coordinator.
std::vector<std::string> roles_addressed_by(const Plan& plan, const std::string& name) {
  using enum Reference::Kind;
  std::vector<std::string> roles;
  for (const KeyedValue& keyed : values_of(plan, name)) {
    for (const Reference& reference : keyed.value->references()) {
      const Reference::Kind kind = reference.kind;
      if (kind != host && kind != hosts && kind != address && kind != addresses) continue;
      const std::string target = target_of(plan, reference, name).name;
      const TaskSpec* task = find_task(plan, target);
      const std::string role = task == nullptr ? target : task->role;
      if (std::count(roles.begin(), roles.end(), role) == 0) roles.push_back(role);
    }
  }
  return roles;
}

UnitRules rules_of(const Plan& plan, const std::string& name, const Settings& settings) {
  UnitRules rules;
  if (const RoleSpec* role = find_role(plan, name)) {
    rules = {.is_role = true,
             .has_program = !is_idle(*role),
             .has_probe = role->ready.has_value(),
             .collects = !role->collect.empty(),
             .min_ready = role->min_ready,
             .restart = role->restart,
             .grace = role->stop.grace,
             .finish_within = role->finish_within,
             .hosts = role->hosts,
             .parallelism = role->parallelism,
             .tolerated_failures = role->tolerated_failures,
             .after_success = role->after_success,
             .on_failure = role->on_failure,
             .on_fatal_status = role->on_fatal_status};
  } else if (const TaskSpec* task = find_task(plan, name)) {
    rules = {.has_probe = task->ready.has_value(),
             .optional = task->optional,
             .restart = task->restart,
             .grace = task->stop.grace,
             .one_host_each = task->place == TaskSpec::Place::each};
    if (task->place != TaskSpec::Place::coordinator) rules.hosts = {task->role};
  }
  if (rules.restart.group) rules.group = "unit " + name;
  if (!rules.restart.group_name.empty()) rules.group = "group " + rules.restart.group_name;
  rules.prerequisites = prerequisites_of(plan, name);
  if (settings.assigns_addresses_late) rules.addressed = roles_addressed_by(plan, name);
  // Only a role that waits for nothing itself is sure not to be waiting for this unit.
  std::erase_if(rules.addressed, [&](const std::string& role) {
    return find_role(plan, role) == nullptr || !prerequisites_of(plan, role).empty() ||
           !roles_addressed_by(plan, role).empty();
  });
  return rules;
}

void add_members(UnitState& unit) {
  const bool numbered = unit.rules.is_role || unit.rules.one_host_each;
  for (int index = static_cast<int>(unit.members.size()); index < unit.width; ++index)
    unit.members.push_back({.name = numbered ? replica_name(unit.name, index) : unit.name, .index = index});
}

void erase_named(Plan& plan, const std::string& name) {
  std::erase_if(plan.roles, [&](const RoleSpec& role) { return role.name == name; });
  std::erase_if(plan.tasks, [&](const TaskSpec& task) { return task.name == name; });
}

/// The plan as it will be once the units that are being removed are gone.
Plan without_removed(const SessionState& state, Plan plan) {
  for (const auto& [name, unit] : state.units) {
    if (unit.removed) erase_named(plan, name);
  }
  return plan;
}

void check_scalable(const SessionState& state, const UnitState& unit) {
  const auto refuse_if = [&](bool holds, const std::string& why) {
    if (holds) throw InputError(fmt::format("{} cannot be scaled: {}", unit.name, why));
  };
  refuse_if(!unit.rules.is_role, "it is a task");
  refuse_if(unit.is_stopped(), "it is being removed");
  refuse_if(state.plan.until == unit.name, "its end is the session's");
  const auto awaits_it = [&](const auto& entry) {
    const std::vector<std::string>& awaited = entry.second.rules.after_success;
    return std::count(awaited.begin(), awaited.end(), unit.name) > 0;
  };
  refuse_if(!state.plan.goals.empty() || std::any_of(state.units.begin(), state.units.end(), awaits_it),
            "the session counts on the successes of its replicas");
  for (const TaskSpec& task : state.plan.tasks)
    refuse_if(task.role == unit.name, "the task " + task.name + " runs in it");
  for (const ServicePlan& service : services_of(state.plan, unit.name))
    refuse_if(service.replica.has_value(), "each replica has a Service");
  for (const MemberState& member : unit.members) {
    if (member.retired && member.live) refuse_if(true, member.name + " is still being removed");
  }
}

}  // namespace

UnitState make_unit(const Plan& plan, const std::string& name, const Settings& settings) {
  UnitState unit{.name = name, .rules = rules_of(plan, name, settings), .width = width_of(plan, name)};
  add_members(unit);
  return unit;
}

const UnitState& unit_named(const SessionState& state, const std::string& name) {
  if (const auto found = state.units.find(name); found != state.units.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(state.units.size());
  for (const auto& entry : state.units) names.push_back(entry.first);
  throw InputError(fmt::format("unknown role or task \"{}\"; {}", name, suggest(name, names)));
}

void Transition::on(const input::AddRole& added) {
  Plan next = state_.plan;
  next.roles.push_back(*added.role);
  add_unit(std::move(next), added.role->name);
}

void Transition::on(const input::AddTask& added) {
  Plan next = state_.plan;
  next.tasks.push_back(*added.task);
  add_unit(std::move(next), added.task->name);
}

void Transition::add_unit(Plan next, const std::string& name) {
  if (state_.verdict) throw InputError("the session is ending");
  validate(next);
  if (std::any_of(state_.units.begin(), state_.units.end(), [](const auto& entry) { return entry.second.removed; }))
    validate(without_removed(state_, next));
  around_.check(next);
  (state_.units[name] = make_unit(next, name, state_.settings)).serial = ++state_.units_added;
  state_.plan = std::move(next);
  turns_stale_ = true;
}

void Transition::on(input::Remove removal) {
  const std::string& name = removal.unit;
  std::ignore = unit_named(state_, name);
  Plan next = without_removed(state_, state_.plan);
  erase_named(next, name);
  try {
    validate(next);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is still needed; without it, {}", name, error.what()));
  }
  UnitState& unit = state_.units.at(name);
  unit.removed = true;
  const bool never_ran =
      state_.stage == SessionState::Stage::claiming || state_.stage >= SessionState::Stage::releasing;
  never_ran || unit.stage == Stage::gone ? erase_unit(name) : stop_unit(unit);
}

void Transition::erase_unit(const std::string& name) {
  const std::string group = state_.units.at(name).rules.group;
  erase_named(state_.plan, name);
  state_.units.erase(name);
  const auto shares_group = [&](const auto& entry) { return entry.second.rules.group == group; };
  if (std::none_of(state_.units.begin(), state_.units.end(), shares_group)) state_.groups.erase(group);
}

void Transition::on(input::Scale scale) {
  if (state_.verdict || state_.stage == SessionState::Stage::finishing) throw InputError("the session is ending");
  check_scalable(state_, unit_named(state_, scale.role));
  Plan next = state_.plan;
  RoleSpec& role = *std::find_if(next.roles.begin(), next.roles.end(),
                                 [&](const RoleSpec& each) { return each.name == scale.role; });
  role.replicas = scale.replicas;
  if (role.min_ready) role.min_ready = std::min(*role.min_ready, scale.replicas);
  validate(next);
  around_.check(next);

  UnitState& unit = state_.units.at(scale.role);
  unit.rules.min_ready = role.min_ready;
  unit.width = scale.replicas;
  state_.plan = std::move(next);
  add_members(unit);
  for (MemberState& member : unit.members) {
    const bool retires = member.index >= unit.width;
    if (std::exchange(member.retired, retires) != retires) {
      member.due = !retires;
      member.restarts_used = 0;
      if (!member.live) member.wait = {};
      if (member.live) remove_run(unit, member);
      if (!member.live) set(unit, member, retires ? Member::State::stopped : Member::State::waiting);
      changed_hosts_.push_back({unit.name, member.index});
    }
    start_if_due(unit, member);
  }
  note_readiness(unit);
  // New members of a role that is held back have to be told what they wait for.
  unit.held_for = {};
  turns_stale_ = true;
}

void Transition::take_turn(UnitState& unit) {
  const bool is_held_back = unit.stage == Stage::held_back;
  if (!is_held_back && !(unit.stage == Stage::active && unit.awaits_turn)) return;
  if (state_.verdict || state_.stage == SessionState::Stage::claiming || state_.plan.suspended) return;
  if (!is_held_back && is_clearing_for_rerun()) {
    unit.held_for = {Code::rerun};
    return;
  }
  const auto hold_for = [&](Cause cause) {
    if (is_held_back && unit.rules.is_role && !unit.held_for) actions_.emplace_back(action::MakeEarly{unit.name});
    if (std::exchange(unit.held_for, cause) == cause) return;
    for (int index = 0; index < unit.width; ++index) set(unit, unit.members.at(index), Member::State::waiting, cause);
  };
  for (const std::string& name : unit.rules.after_success) {
    const UnitState& earlier = state_.units.at(name);
    if (earlier.done_count < earlier.width) return hold_for({Code::waiting_for_success, name});
  }
  for (const std::string& name : unit.rules.prerequisites) {
    if (!state_.units.at(name).was_ready) return hold_for({Code::waiting_for_unit, name});
  }
  for (const std::string& name : unit.rules.addressed) {
    // With `min_ready`, some replicas may never get an address.
    const UnitState& role = state_.units.at(name);
    const auto lacks_one = [](const MemberState& member) { return member.host.empty() && !member.retired; };
    if (!role.was_ready && std::any_of(role.members.rbegin(), role.members.rend(), lacks_one))
      return hold_for({Code::waiting_for_addresses, name});
  }
  unit.held_for = {};
  unit.awaits_turn = false;
  if (!is_held_back) {
    for (MemberState& member : unit.members) start_if_due(unit, member);
    return;
  }
  unit.stage = Stage::preparing;
  wait_for(unit.wait, {.code = Code::start_timeout, .because = {{Code::preparing}}}, timeout());
  actions_.emplace_back(action::Prepare{unit.name});
}

void Transition::on(input::Prepared prepared) {
  UnitState& unit = state_.units.at(prepared.unit);
  if (unit.stage != Stage::preparing) return;
  unit.stage = Stage::active;
  unit.wait = {};
  turns_stale_ = turns_stale_ || unit.awaits_turn;
  for (MemberState& member : unit.members) start_if_due(unit, member);
}

void Transition::on(input::UnitFault fault) {
  UnitState& unit = state_.units.at(fault.unit);
  if (!unit.is_stopped()) unit_failed(unit, Failure::of_muster(std::move(fault.source), std::move(fault.cause)));
}

void Transition::stop_unit(UnitState& unit) {
  if (unit.is_stopped()) return;
  unit.stage = Stage::leaving;
  unit.wait = {};
  for (MemberState& member : unit.members) {
    member.due = false;
    if (!member.live) member.wait = {};
    if (member.live) remove_run(unit, member);
  }
  clear_if_empty(unit);
}

void Transition::clear_if_empty(UnitState& unit) {
  if (unit.stage != Stage::leaving || unit.live_count > 0) return;
  unit.stage = Stage::clearing;
  actions_.emplace_back(action::Clear{unit.name});
}

void Transition::on(input::Cleared cleared) {
  UnitState& unit = state_.units.at(cleared.unit);
  unit.stage = Stage::gone;
  std::vector<const MemberState*> uncollected;
  for (MemberState& member : unit.members) {
    if (member.state != Member::State::done && member.state != Member::State::failed)
      set(unit, member, Member::State::stopped);
    if (member.uncollected) uncollected.push_back(&member);
  }
  if (!uncollected.empty()) {
    Cause& lost = state_.lost_results.emplace_back(uncollected.front()->uncollected);
    if (uncollected.size() > 1) lost.subject += fmt::format(" and {} more", uncollected.size() - 1);
  }
  if (unit.removed) erase_unit(cleared.unit);
}

}  // namespace muster::machine
