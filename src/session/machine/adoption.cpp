// A successor asks once more for all that the restored state says is under way. Each of those actions takes up what the
// predecessor has begun, however far that has come.

#include <algorithm>

#include "session/machine/transition.hpp"

namespace muster::machine {
namespace {
using Stage = SessionState::Stage;
using Halt = MemberState::Halt;

/// The predecessor may have added units that it did not save, and whose serials must not come again.
constexpr int unsaved_units = 10000;

/// How many layers of hosts lie below a unit. Without `known`, the time would double with each layer.
int depth_of(const SessionState& state, const std::string& unit, std::map<std::string, int>& known) {
  if (const auto found = known.find(unit); found != known.end()) return found->second;
  int depth = 0;
  for (const std::string& role : state.units.at(unit).rules.hosts)
    depth = std::max(depth, 1 + depth_of(state, role, known));
  return known[unit] = depth;
}

}  // namespace

void Transition::on(input::Adopted) {
  state_.units_added += unsaved_units;
  if (state_.stage == Stage::claiming) return on(input::Claimed{});
  // Hosts come before their guests, and so have lower run numbers.
  std::multimap<int, UnitState*> in_order;
  std::map<std::string, int> depths;
  for (auto& [name, unit] : state_.units) in_order.emplace(depth_of(state_, name, depths), &unit);
  for (const auto& [depth, unit] : in_order) {
    for (MemberState& member : unit->members) resume_run(*unit, member);
  }
  for (const auto& [depth, unit] : in_order) resume_unit(*unit);
  resume_stage();
  turns_stale_ = true;
}

void Transition::resume_run(UnitState& unit, MemberState& member) {
  if (!member.live) return;
  std::vector<MemberId> hosts = hosts_of(unit, member);
  const bool has_lost_hosts = std::erase_if(hosts, [this](const MemberId& id) { return !member_of(id).live; }) > 0;
  if (has_lost_hosts && !unit.rules.is_role) {
    member.live = member.leaving = false;
    --unit.live_count;
    return;
  }
  member.run_number = ++state_.runs_started;
  member.started_at = around_.now;
  const bool is_over = !member.is_heeded() || member.exited || state_.verdict.has_value();
  actions_.emplace_back(action::Start{
      {unit.name, member.index}, std::move(hosts), action::Adoption{member.open, member.is_ready(), is_over}});
  if (!is_over && !member.is_ready()) wait_for(member.wait, {Code::start_timeout}, timeout());
  if (std::exchange(member.halt, Halt::no) != Halt::no && !member.leaving) halt_run(unit, member);
  if (std::exchange(member.leaving, false)) remove_run(unit, member);
  member.holds_up_group = member.restart_delay.has_value();
  if (member.holds_up_group && !unit.rules.group.empty()) ++state_.groups[unit.rules.group].leaving;
}

void Transition::resume_unit(UnitState& unit) {
  using UnitStage = UnitState::Stage;
  if (unit.stage == UnitStage::preparing) unit.stage = UnitStage::held_back;
  if (unit.stage == UnitStage::clearing) unit.stage = UnitStage::leaving;
  if (unit.stage == UnitStage::active) actions_.emplace_back(action::Prepare{unit.name});
  for (MemberState& member : unit.members) {
    const bool is_held_up =
        unit.rules.group.empty() ? member.holds_up_group : state_.groups[unit.rules.group].leaving > 0;
    if (member.restart_delay && !is_held_up) begin_restart_delay(unit, member);
    start_if_due(unit, member);
  }
  clear_if_empty(unit);
}

void Transition::resume_stage() {
  state_.start_up = {};
  state_.finishing_since = state_.last_progress = around_.now;
  if (state_.verdict) actions_.emplace_back(action::TellEnding{*state_.verdict});
  if (state_.stage == Stage::running) {
    if (state_.announcement == SessionState::Announcement::not_yet)
      wait_for(state_.start_up, {Code::no_address}, timeout());
    if (state_.plan.suspended) set_queued({Code::suspended, state_.plan.name});
    watch_deadline();
    watch_silence();
  } else if (state_.stage == Stage::held) {
    wait_for(state_.stage_wait, {Code::held}, state_.settings.keep_on_failure);
    actions_.emplace_back(action::TellNotice{"", state_.stage_wait.cause});
  } else if (state_.stage == Stage::collecting) {
    collect_all();
  } else if (state_.stage >= Stage::releasing) {
    state_.stage = Stage::releasing;
    actions_.emplace_back(action::Release{});
  }
}

}  // namespace muster::machine
