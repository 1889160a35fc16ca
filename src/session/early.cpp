// Makes the replicas of a role that is held back, so that their waits for nodes and images overlap with those of the
// roles before it. The state machine does not know of them: a run takes one over when its member starts.

#include <algorithm>

#include "kube/needs.hpp"
#include "plan/names.hpp"
#include "session/coordinator.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using machine::UnitState;

constexpr Duration look_interval = 5s;

/// Whether a replica whose turn has come finds no node with room.
bool is_crowded_out(const machine::SessionState& state) {
  const auto lacks_room = [](const machine::MemberState& member) {
    return member.detail.code == Code::unschedulable && !kube::scarce_resource(member.detail.message).empty();
  };
  return std::any_of(state.units.begin(), state.units.end(), [&](const auto& entry) {
    return std::any_of(entry.second.members.begin(), entry.second.members.end(), lacks_room);
  });
}

}  // namespace

/// Pods are made in the order of their turns, so that a quota or a full cluster serves the earlier ones first.
bool Coordinator::others_have_pods(const std::string& unit) const {
  for (const auto& [name, other] : state_.units) {
    if (!other.rules.is_role || other.is_stopped()) continue;
    if (other.stage == UnitState::Stage::held_back) {
      const std::vector<std::string>& before = state_.units.at(unit).rules.prerequisites;
      const auto work = work_.find(name);
      const bool is_due = work != work_.end() && work->second->is_made_early && work->second->early.empty();
      if (is_due && std::count(before.begin(), before.end(), name) > 0) return false;
    } else if (const machine::MemberState& last = other.members.at(other.width - 1);
               last.state == Member::State::waiting || last.detail.code == Code::creating_pod) {
      return false;
    }
  }
  return true;
}

Task<> Coordinator::make_early(std::string unit, std::shared_ptr<UnitWork> work) {
  const auto is_held = [&] {
    return has(unit) && state_.units.at(unit).stage == UnitState::Stage::held_back && !state_.verdict;
  };
  co_await changed_.until([&] { return !is_held() || others_have_pods(unit); });
  if (!is_held()) co_return;
  const RoleSpec role = *find_role(plan(), unit);
  for (int index = 0; index < role.replicas; ++index) make_one_early(role, index);
  changed_.notify();

  const auto is_waiting = [](const auto& entry) { return !entry.second->is_taken && !entry.second->drop.is_set(); };
  for (int crowded_looks = 0; std::any_of(work->early.begin(), work->early.end(), is_waiting);) {
    co_await sleep_for(look_interval);
    crowded_looks = is_crowded_out(state_) ? crowded_looks + 1 : 0;
    for (const auto& entry : work->early) {
      const bool is_in_the_way = crowded_looks >= 2 && !entry.second->replica->status.node.empty();
      if (is_waiting(entry) && (is_in_the_way || entry.first >= state_.units.at(unit).width)) entry.second->drop.set();
    }
  }
}

void Coordinator::make_one_early(const RoleSpec& role, int index) {
  const machine::MemberId id{role.name, index};
  const std::shared_ptr<UnitWork> work = work_of(role.name);
  work->early[index] = std::make_shared<EarlyReplica>(
      backend_->make_replica({.role = role,
                              .index = index,
                              .evaluate = values_.evaluator(id),
                              .is_early = true,
                              .restarts = state_.units.at(role.name).members.at(index).restarts}));
  scope_->spawn(keep_early(work, id));
}

std::set<std::string> Coordinator::pods_needed() const {
  std::set<std::string> names;
  for (const RoleSpec& role : plan().roles) {
    const UnitState& unit = state_.units.at(role.name);
    for (const machine::MemberState& member : unit.members) {
      if (!unit.is_stopped() && !member.retired && member.state < Member::State::done && member.index < unit.places() &&
          unit.held_for.code != Code::waiting_for_success)
        names.insert(pod_name(plan().name, role, member.index));
    }
  }
  return names;
}

Task<> Coordinator::keep_gang_whole() {
  for (; !state_.verdict; co_await changed_.wait()) {
    // Where fewer than all may be admitted, those whose turn has come must be first.
    const auto is_preparing = [](const auto& entry) { return entry.second.stage == UnitState::Stage::preparing; };
    if (std::any_of(state_.units.begin(), state_.units.end(), is_preparing)) continue;
    for (const RoleSpec& role : plan().roles) {
      const UnitState& unit = state_.units.at(role.name);
      if (unit.is_stopped() || !backend_->can_hold(role)) continue;
      for (const machine::MemberState& member : unit.members) {
        const bool waits_for_another = member.state == Member::State::waiting && member.detail;
        if (waits_for_another && member.due && !member.live && !work_of(role.name)->early.contains(member.index))
          make_one_early(role, member.index);
      }
    }
  }
}

/// A gang that lacks a pod is never admitted, so what has become of one cannot wait until its turn.
Task<> Coordinator::mind_gang_member(std::shared_ptr<EarlyReplica> early, machine::MemberId id) {
  const ReplicaStatus& status = early->replica->status;
  co_await early->replica->changed.until([&] { return status.exit.has_value(); });
  if (early->is_taken || early->drop.is_set()) co_return;
  const Exit exit = status.exit.value_or(Exit{});
  if (exit.kind == Exit::Kind::again || exit.kind == Exit::Kind::disrupted) {
    early->drop.set();
  } else if (status.node.empty() || exit.cause.code == Code::dequeued) {
    feed(machine::input::UnitFault{id.unit, exit.cause, replica_name(id.unit, id.index)});
  }
}

Task<> Coordinator::keep_early(std::shared_ptr<UnitWork> work, machine::MemberId id) {
  const int index = id.index;
  const std::shared_ptr<EarlyReplica> early = work->early.at(index);
  try {
    Task<> life = backend_->host(early->replica);
    if (backend_->is_gang()) life = alongside(std::move(life), mind_gang_member(early, id));
    co_await run_until(std::move(life), early->drop.wait());
  } catch (const std::runtime_error& error) {
    early->replica->status.exit =
        Exit::without_status(Exit::Kind::unavailable, {.code = Code::start_failed, .message = error.what()});
    early->replica->changed.notify();
  }
  work->early.erase(index);
  early->gone.set();
  changed_.notify();
}

}  // namespace muster
