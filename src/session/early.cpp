// Makes the replicas of a role that is held back, so that their waits for nodes and images overlap with those of the
// roles before it. The state machine does not know of them: a run takes one over when its member starts.

#include <algorithm>

#include "session/coordinator.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using machine::UnitState;

constexpr Duration look_interval = 5s;

/// Whether a replica whose turn has come finds no node with room.
bool is_crowded_out(const machine::SessionState& state) {
  const auto lacks_room = [](const machine::MemberState& member) {
    return member.detail.code == Code::unschedulable &&
           (contains(member.detail.message, "Insufficient") || contains(member.detail.message, "Too many pods"));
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
  for (int index = 0; index < role.replicas; ++index) {
    const Evaluator evaluate = values_.evaluator({unit, index});
    work->early[index] = std::make_shared<EarlyReplica>(
        backend_->make_replica({.role = role, .index = index, .evaluate = evaluate, .is_early = true}));
    scope_->spawn(keep_early(work, index));
  }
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

Task<> Coordinator::keep_early(std::shared_ptr<UnitWork> work, int index) {
  const std::shared_ptr<EarlyReplica> early = work->early.at(index);
  try {
    co_await run_until(backend_->host(early->replica), early->drop.wait());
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
