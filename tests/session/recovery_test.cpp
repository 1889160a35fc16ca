// Restarts in place, evictions, stalls and adoption, as the state machine decides them.

#include "session/world.hpp"

namespace muster::machine {
namespace {

constexpr const char* ranks = R"(until: lead
roles:
  lead: {command: [x], restart: {in_place: true, group: all, limit: 9}}
  w: {replicas: 2, command: [x], hosts: [lead], collect: [out], restart: {in_place: true, group: all, limit: 9}})";

Texts evict(World& world, const MemberId& id) {
  world.feed(input::Exited{
      id, Failure::of(world.member(id).name, Exit::without_status(Exit::Kind::disrupted, {Code::evicted}), {})});
  return world.pass(0s);
}

Texts crash(World& world, const MemberId& id) {
  world.feed(input::Exited{id, Failure::of(world.member(id).name, Exit::exited(1), {})});
  return world.pass(0s);
}

bool was_told(const World& world, Code code) {
  return std::any_of(world.notices.begin(), world.notices.end(),
                     [&](const Cause& cause) { return cause.code == code; });
}

}  // namespace

TEST_CASE("a restart in place halts the whole group before any of it starts again, and removes nothing") {
  World world(ranks);
  world.settle();
  world.held = {"halt w-0"};
  CHECK(crash(world, {"w", 1}) == Texts{"halt lead-0", "halt w-0", "halt w-1"});
  world.held.clear();
  CHECK(world.pass(0s) == Texts{"start lead-0", "start w-0", "start w-1"});
  CHECK(world.member({"w", 0}).restarts == 1);
  CHECK(world.notices.empty());
}

TEST_CASE("only a replica that is lost, cannot be halted or keeps failing is made anew") {
  World world(ranks);
  world.settle();
  SUBCASE("lost") { CHECK(only(evict(world, {"lead", 0}), "stop") == Texts{"stop lead-0"}); }
  SUBCASE("cannot be halted") {
    world.failing = {"halt w-0"};
    CHECK(only(crash(world, {"w", 1}), "stop") == Texts{"stop w-0"});
    CHECK(was_told(world, Code::not_in_place));
  }
  SUBCASE("keeps failing") {
    for (int round = 0; round < 3; ++round) CHECK(only(crash(world, {"w", 1}), "stop").empty());
    CHECK(only(crash(world, {"w", 1}), "stop") == Texts{"stop w-1"});
    CHECK(was_told(world, Code::worn_out));
    world.pass(1s);
  }
  SUBCASE("fails now and then") {
    for (int round = 0; round < 6; ++round) {
      world.pass(2min);
      CHECK(only(crash(world, {"w", 1}), "stop").empty());
    }
  }
  CHECK(phase_of(world.state) == Phase::running);
}

TEST_CASE("a program that keeps succeeding keeps its place, however short its runs are") {
  World world("roles: {w: {command: [x], restart: {policy: always, in_place: true, limit: 9}}}");
  world.settle();
  for (int round = 0; round < 6; ++round) {
    world.feed(input::Exited{{"w", 0}, Failure::of("w-0", Exit::exited(0), {})});
    CHECK(world.pass(0s) == Texts{"halt w-0", "start w-0"});
  }
  CHECK_FALSE(was_told(world, Code::worn_out));
}

TEST_CASE("a session that ends between two runs in place still collects its results") {
  World world(ranks);
  world.settle();
  world.held = {"halt lead-0"};
  crash(world, {"w", 1});
  world.feed(input::Stop{{Code::stopped}, 0});
  CHECK(only(world.settle(), "collect") == Texts{"collect w-0", "collect w-1"});
  CHECK(world.has_ended());
}

TEST_CASE("a restart that throws workspaces away says so, once") {
  World world("roles: {w: {replicas: 2, command: [x], restart: {policy: on-failure, group: true}}}");
  world.settle();
  for (int round = 0; round < 2; ++round) {
    crash(world, {"w", 0});
    world.pass(5s);
  }
  REQUIRE(world.notices.size() == 1);
  CHECK(contains(sentence(world.notices.front()), "--in-place"));
}

TEST_CASE("the peers of a doomed replica are stopped at once, and their exits count for nothing") {
  bool restarts = false;
  SUBCASE("the policy restarts") { restarts = true; }
  SUBCASE("it does not") { restarts = false; }
  World world(std::string("until: lead\nroles:\n  lead: {command: [x], restart: &r {group: all, policy: ") +
              (restarts ? "on-failure" : "never") + "}}\n  w: {command: [x], hosts: [lead], restart: *r}");
  world.settle();
  world.failing = {"halt lead-0"};
  world.feed(input::Doomed{{"w", 0}});
  CHECK(world.exit({"lead", 0}, 0) == Texts{"halt lead-0"});
  CHECK(world.state.stage == SessionState::Stage::running);
  evict(world, {"w", 0});
  world.pass(5s);
  CHECK(world.outcome().code == (restarts ? "" : "evicted"));
  CHECK(world.member({"lead", 0}).restarts == (restarts ? 1 : 0));
}

TEST_CASE("a stall restarts what may restart, and then ends the session with 124") {
  World world(
      "stall: 10s\nroles:\n  store: {command: [x]}\n  w: {replicas: 2, command: [x], restart: {in_place: true, group: "
      "true, limit: 1}}");
  world.settle();
  world.last_output = 5s;
  CHECK(world.pass(14s).empty());
  SUBCASE("programs that are only out of reach have not stalled") {
    world.failing = {"examine"};
    CHECK(world.pass(12s) == Texts{"examine", "examine"});
    world.failing.clear();
    world.pass(8s);
  }
  CHECK(world.pass(2s) == Texts{"examine", "halt w-0", "halt w-1", "start w-0", "start w-1"});
  world.pass(10s);
  CHECK(world.outcome().status == 124);
  CHECK(world.outcome().code == "stalled");
}

TEST_CASE("replicas that are idle, or wait for one that is being replaced, have not stalled") {
  World idle("stall: 10s\nroles: {w: {}}");
  CHECK(only(idle.pass(5min), "examine").empty());
  World waiting(std::string("stall: 10s\n") + ranks);
  waiting.settle();
  waiting.held = {"start w-1"};
  evict(waiting, {"w", 1});
  CHECK(waiting.pass(50s).empty());
}

TEST_CASE("a successor takes up hosts before their guests, however many layers there are") {
  std::string file = "roles:\n  r0: {command: [x]}\n";
  Texts earlier{"r0"};
  for (int layer = 1; layer < 60; ++layer) {
    const std::string name = "r" + std::to_string(layer);
    file.append("  ").append(name).append(": {command: [x], hosts: [").append(join(earlier, ", ")).append("]}\n");
    earlier.push_back(name);
  }
  World world(file);
  world.settle();
  world.succeed();
  const Texts done = world.settle();
  for (std::size_t layer = 0; layer < earlier.size(); ++layer)
    CHECK(done.at(layer) == "adopt " + earlier[layer] + "-0");
}

TEST_CASE("a successor takes up each run, and keeps the restarts and the deadline") {
  World world(std::string("deadline: 1h\nrestart_limit: 2\n") + ranks);
  world.settle();
  crash(world, {"w", 1});
  world.pass(30min);
  world.succeed();
  CHECK(world.settle() == Texts{"adopt lead-0", "adopt w-0", "adopt w-1", "prepare lead", "prepare w"});
  CHECK(world.member({"w", 0}).restarts == 1);
  SUBCASE("restarts") {
    crash(world, {"w", 1});
    crash(world, {"w", 1});
    CHECK(world.outcome().status == 1);
  }
  SUBCASE("deadline") {
    world.pass(30min);
    CHECK(world.outcome().reason == "the deadline of 1h has passed");
  }
}

TEST_CASE("results that were lost with a coordinator are collected again, or else spoil the outcome") {
  World world(ranks);
  world.settle();
  SUBCASE("their replicas are still there") {
    world.held = {"collect w-1"};
    world.exit({"lead", 0}, 0);
    world.held.clear();
    world.succeed(false);
    CHECK(only(world.settle(), "collect") == Texts{"collect w-0", "collect w-1"});
    CHECK(world.outcome().status == 0);
  }
  SUBCASE("their replicas have gone") {
    world.held = {"release"};
    world.exit({"lead", 0}, 0);
    world.succeed(false);
    CHECK(world.outcome().code == "results_lost");
  }
}

TEST_CASE("the saved state of thousands of replicas that are alike is small") {
  World world("roles: {w: {replicas: 2000, command: [x]}}");
  while (!world.answers.empty()) world.answer(0);
  CHECK(world.state.units.at("w").ready_count == 2000);
  CHECK(to_json_text(save_state(world.state)).size() < 1000);
}

}  // namespace muster::machine
