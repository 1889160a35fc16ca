// Queues and preemption, as the state machine decides them.

#include "session/world.hpp"

namespace muster::machine {
namespace {

constexpr const char* job = R"(until: solve
deadline: 100s
roles:
  lead: {command: [x]}
  w: {command: [x], after: [lead]}
tasks:
  notes: {command: [x]}
  install: {each: w, command: [x]}
  solve: {command: [x], after: [install]})";

}  // namespace

TEST_CASE("time in the queue counts against neither the timeout nor the deadline, also after an adoption") {
  World world(job);
  world.held = {"start lead-0", "adopt lead-0"};
  world.settle();
  world.feed(input::Queued{{Code::queued, "team"}});
  world.pass(1h);
  world.succeed();
  world.pass(1h);
  REQUIRE(phase_of(world.state) == Phase::queued);
  world.feed(input::Admitted{});
  world.pass(59s);
  CHECK(phase_of(world.state) == Phase::starting);
  SUBCASE("the timeout") {
    world.pass(2s);
    CHECK(world.outcome().code == "start_timeout");
  }
  SUBCASE("the deadline") {
    world.held.clear();
    world.pass(40s);
    CHECK_FALSE(world.has_ended());
    world.pass(2s);
    CHECK(world.outcome().code == "deadline_exceeded");
  }
}

TEST_CASE("a preempted session starts all that needs its replicas again, in order, and without a restart policy") {
  World world(job);
  world.settle();
  world.exit({"install", 0}, 0);
  world.feed(input::Requeue{{Code::preempted}});
  world.feed(input::Admitted{});
  CHECK(only(world.settle(), "start") == Texts{"start lead-0", "start w-0", "start install-0"});
  CHECK(only(world.exit({"install", 0}, 0), "start") == Texts{"start solve"});
  CHECK(world.member({"solve", 0}).restarts == 1);
  CHECK(world.member({"notes", 0}).restarts == 0);
  world.exit({"solve", 0}, 0);
  CHECK(world.outcome().status == 0);
}

TEST_CASE("with `any`, the first replica that succeeds ends the session") {
  World world("until: {any: w}\nroles: {w: {replicas: 2, command: [x], finish_within: 30s}}");
  world.settle();
  world.exit({"w", 1}, 0);
  CHECK_FALSE(world.has_ended());
  world.pass(30s);
  CHECK(world.outcome().code == "finished_with_failures");
}

}  // namespace muster::machine
