// What holds for the state machine whatever happens, and in whatever order the answers come.

#include "session/world.hpp"
#include "support/dice.hpp"

namespace muster::machine {
namespace {

std::string random_session(Dice& dice) {
  const Texts restarts{"never",
                       "on-failure",
                       "always",
                       "{policy: on-failure, group: true}",
                       "{policy: on-failure, group: all}",
                       "{in_place: true}",
                       "{in_place: true, group: all, limit: 9}"};
  return dice.one_of({"", "stall: 9s\n"}) + "until: " + dice.one_of({"job", "lead"}) +
         "\nroles:\n  w: {replicas: 3, command: [x], collect: [out], finish_within: 5s, restart: " +
         dice.one_of(restarts) + dice.one_of({"", ", min_ready: 2"}) +
         "}\n  lead: {command: [x], hosts: [w], restart: " +
         dice.one_of({"never", "{policy: on-failure, group: all}", "{in_place: true, group: all}"}) +
         "}\n  pool: {replicas: 2, command: [x], collect: [out], restart: " + dice.one_of(restarts) +
         dice.one_of({"", ", after: [w]"}) +
         "}\ntasks:\n  job: {each: w, command: [x], restart: " + dice.one_of({"never", "on-failure"}) +
         "}\n  side: {command: [x], optional: true}";
}

void end_a_program(World& world, Dice& dice) {
  if (world.runs.empty()) return;
  const auto [id, has_begun] = *std::next(world.runs.begin(), dice.below(world.runs.size()));
  if (!has_begun) return;
  const std::array exits{Exit::exited(0), Exit::exited(3), Exit::killed(9),
                         Exit::without_status(Exit::Kind::disrupted, {Code::evicted})};
  const Texts lines{dice.one_of({"epoch 1", "Connection reset by peer"})};
  world.feed(input::Exited{id, Failure::of(world.member(id).name, exits.at(dice.below(exits.size())), lines)});
}

void take_random_step(World& world, Dice& dice) {
  const int roll = dice.below(100);
  const std::vector<std::size_t> answerable = world.answerable();
  if (roll < 75 && !answerable.empty()) return world.answer(answerable.at(dice.below(answerable.size())));
  if (roll < 85) {
    world.now += 1s * dice.below(8);
    if (world.state.alarm <= world.now) world.feed(input::Alarm{});
  } else if (roll < 86 && !world.runs.empty()) {
    const MemberId id = std::next(world.runs.begin(), dice.below(world.runs.size()))->first;
    if (world.halted.contains(id)) return world.feed(input::Spent{id});
    if (world.state.units.at(id.unit).rules.is_role) world.feed(input::Doomed{id});
  } else if (roll < 88 && world.state.stage != SessionState::Stage::claiming) {
    world.succeed();
  } else if (roll < 90) {
    world.feed(dice.below(2) == 0 ? Input(input::Requeue{{Code::preempted}}) : Input(input::Admitted{}));
  } else if (roll < 95) {
    end_a_program(world, dice);
  } else if (roll < 99) {
    try {
      world.feed(roll < 98 ? Input(input::Scale{"pool", 1 + dice.below(4)})
                           : Input(input::Remove{dice.one_of({"pool", "side"})}));
    } catch (const InputError&) {
      return;  // The session is ending, or the unit is gone.
    }
  } else {
    world.feed(dice.below(2) == 0 ? Input(input::Hurry{}) : Input(input::Lost{{Code::session_deleted}}));
  }
}

/// A member that is not up has a limit of its own, or waits for something that has one.
void check_waits(const World& world) {
  const auto check = [&](const Wait& wait) {
    CHECK(static_cast<bool>(wait.cause) == (wait.limit != never));
    CHECK(world.state.alarm <= wait.limit);
  };
  const SessionState& state = world.state;
  for (const Wait* wait : {&state.start_up, &state.first_cause, &state.silence, &state.stage_wait, &state.haste})
    check(*wait);
  CHECK((state.set_aside.empty() || state.first_cause.cause));
  for (const auto& [name, unit] : state.units) {
    check(unit.wait);
    const bool is_held =
        unit.stage == UnitState::Stage::held_back || (unit.stage == UnitState::Stage::active && unit.awaits_turn);
    if (state.stage == SessionState::Stage::running && is_held) CHECK(unit.held_for);
    for (const MemberState& member : unit.members) {
      check(member.wait);
      const bool is_idle = member.due && member.is_at_rest() && unit.stage == UnitState::Stage::active &&
                           !unit.awaits_turn && !state.verdict;
      if (is_idle && !member.restart_delay) CHECK(member.wait.cause);
      if (is_idle && member.restart_delay) CHECK(state.groups.at(unit.rules.group).leaving > 0);
    }
  }
}

}  // namespace

TEST_CASE("every wait has a reason and a limit, and a stop always leads to a clean end") {
  for_all([](Dice& dice) {
    World world(random_session(dice));
    for (int steps = dice.below(150); steps > 0 && !world.has_ended(); --steps) {
      take_random_step(world, dice);
      check_waits(world);
    }
    world.feed(input::Stop{{Code::stopped}, 0});
    world.settle();
    CHECK(world.has_ended());
    CHECK(!world.outcome().code.empty());
  });
}

TEST_CASE("a successor comes to the same outcome and restarts as its predecessor would have") {
  for_all([](Dice& dice) {
    World original(random_session(dice));
    for (int steps = dice.below(60); steps > 0 && !original.has_ended(); --steps) take_random_step(original, dice);
    // A failure that is set aside is reported again by its agent, which this world does not have.
    if (original.has_ended() || !original.state.set_aside.empty() || original.state.plan.stall) return;
    World successor = original;
    successor.succeed();
    original.pass(2min);
    successor.pass(2min);
    CHECK(successor.has_ended() == original.has_ended());
    CHECK(successor.outcome().status == original.outcome().status);
    CHECK(successor.state.restarts_left == original.state.restarts_left);
    for (const auto& [key, group] : original.state.groups)
      CHECK(successor.state.groups[key].restarts_used == group.restarts_used);
    if (!original.has_ended()) CHECK(successor.runs.size() == original.runs.size());
  });
}

}  // namespace muster::machine
