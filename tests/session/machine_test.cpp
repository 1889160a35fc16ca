// Order, restarts, scaling, waits and teardown, as the state machine decides them.

#include "session/world.hpp"

namespace muster::machine {
namespace {

const std::string layered = R"(
until: job
roles:
  store: {command: [x], collect: [out]}
  worker: {replicas: 2, command: [x], after: [store]}
tasks:
  job: {each: worker, command: [x]}
)";

bool was_told(const World& world, Code code) {
  return std::any_of(world.notices.begin(), world.notices.end(), [&](const Cause& each) { return each.code == code; });
}

}  // namespace

TEST_CASE("units start in their order, and say what they wait for") {
  World world(layered);
  world.held = {"start store-0"};
  CHECK(world.settle() == Texts{"claim", "prepare store", "start store-0"});
  CHECK(world.member({"worker", 1}).detail == Cause{Code::waiting_for_unit, "store"});
  CHECK(phase_of(world.state) == Phase::starting);
  CHECK(world.made_early == std::set<std::string>{"worker"});

  world.held.clear();
  CHECK(only(world.settle(), "start") == Texts{"start worker-0", "start worker-1", "start job-0", "start job-1"});
  CHECK(phase_of(world.state) == Phase::running);
}

TEST_CASE("teardown stops tasks, collects results, stops roles, and only then gives up the name") {
  World world(layered);
  world.settle();
  CHECK(world.exit({"job", 0}, 0).empty());
  CHECK(world.exit({"job", 1}, 0) == Texts{"stop job-0", "stop job-1", "clear job", "collect store-0", "stop store-0",
                                           "stop worker-0", "stop worker-1", "clear store", "clear worker", "release"});
  CHECK(world.has_ended());
  CHECK(world.outcome().status == 0);
  CHECK(world.outcome().code == "finished");
}

TEST_CASE("a failure at any step ends the session with that cause, and leaves nothing") {
  World healthy(layered);
  Texts steps = healthy.settle();
  healthy.feed(input::Stop{{Code::stopped}, 0});
  for (const std::string& step : healthy.settle()) steps.push_back(step);
  // Stopping and clearing have no failure of their own: what they leave behind is found by the release.
  std::erase_if(steps, [](const std::string& step) {
    return step == "ready" || step.starts_with("stop") || step.starts_with("clear");
  });
  REQUIRE(steps.size() == 12);

  for (const std::string& step : steps) {
    CAPTURE(step);
    World world(layered);
    world.failing = {step};
    world.settle();
    world.feed(input::Stop{{Code::stopped}, 0});
    world.settle();
    CHECK(world.has_ended());
    CHECK(world.outcome().status == 125);
    CHECK(world.outcome().reason.find("it broke") != std::string::npos);
  }
}

TEST_CASE("a step of the start that never answers ends the session at the timeout, with a reason") {
  for (const auto& [step, code] : std::map<std::string, std::string>{{"claim", "setup_timeout"},
                                                                     {"prepare store", "start_timeout"},
                                                                     {"start store-0", "start_timeout"},
                                                                     {"start worker-1", "start_timeout"},
                                                                     {"prepare job", "start_timeout"},
                                                                     {"start job-1", "start_timeout"},
                                                                     {"find endpoints", "no_address"}}) {
    CAPTURE(step);
    World world(layered);
    world.held = {step};
    world.pass(59s);
    CHECK(!world.state.verdict);
    world.pass(1s);
    CHECK(world.has_ended());
    CHECK(world.outcome().code == code);
  }
}

TEST_CASE("a task in a replica that `min_ready` has left behind waits with a reason and a limit") {
  World world("roles: {w: {replicas: 3, min_ready: 2, command: [x]}}\ntasks: {job: {each: w, command: [x]}}");
  world.held = {"start w-2"};
  CHECK(only(world.settle(), "start job") == Texts{"start job-0", "start job-1"});
  CHECK(world.member({"job", 2}).detail == Cause{Code::waiting_for_replica, "w-2"});
  world.pass(60s);
  CHECK(world.has_ended());
  CHECK(world.outcome().code == "replica_not_ready");
  CHECK(world.outcome().source == "job-2");
}

TEST_CASE("a replica restarts after its delay, until its limit is used up") {
  World world("roles: {w: {replicas: 2, command: [x], restart: {policy: on-failure, limit: 2, backoff: 1s}}}");
  world.settle();
  for (const Duration delay : {1s, 2s}) {
    CHECK(world.exit({"w", 1}, 3) == Texts{"stop w-1"});
    CHECK(phase_of(world.state) == Phase::restarting);
    CHECK(world.pass(delay - 1ms).empty());
    CHECK(world.pass(1ms) == Texts{"start w-1"});
  }
  world.exit({"w", 1}, 3);
  CHECK(world.has_ended());
  CHECK(world.outcome().status == 3);
  CHECK(world.member({"w", 0}).restarts == 0);
}

TEST_CASE("replicas that are late to stop together share one notice") {
  World world("roles: {w: {replicas: 3, command: [x]}}");
  world.settle();
  world.held = {"stop w-0", "stop w-1", "stop w-2"};
  world.exit({"w", 0}, 3);
  world.pass(1h);
  REQUIRE(world.notices.size() == 1);
  CHECK(world.notices.front().code == Code::stop_overdue);
}

TEST_CASE("a group starts again only when all of its runs are gone, and that counts as one restart") {
  World world("roles: {w: {replicas: 3, command: [x], restart: {policy: on-failure, limit: 1, group: true}}}");
  world.settle();
  world.held = {"stop w-2"};
  CHECK(world.exit({"w", 0}, 3) == Texts{"stop w-0", "stop w-1", "stop w-2"});
  CHECK(world.exit({"w", 2}, 143).empty());
  CHECK(world.pass(1h).empty());
  CHECK(was_told(world, Code::stop_overdue));
  world.held.clear();
  CHECK(world.pass(1min) == Texts{"start w-0", "start w-1", "start w-2"});
  CHECK(!world.state.verdict);
}

TEST_CASE("a reader elsewhere is told that muster itself restarts or stops a replica") {
  World world("roles: {w: {replicas: 2, command: [x], restart: {policy: on-failure, group: true}}}");
  world.settle();
  world.held = {"stop w-0", "stop w-1"};
  world.exit({"w", 1}, 3);
  const std::string restarting = to_json_text(to_json(summary_of(world.state)));
  CHECK(restarting.find("exited with status 3") != std::string::npos);
  CHECK(restarting.find("restarting_with") != std::string::npos);
}

TEST_CASE("scaling adds replicas at the end, and collects from those that it removes") {
  World world("roles: {w: {replicas: 2, command: [x], collect: [out]}}");
  world.settle();
  world.feed(input::Scale{"w", 3});
  CHECK(world.settle() == Texts{"start w-2"});

  world.held = {"stop w-2"};
  world.feed(input::Scale{"w", 1});
  CHECK(world.settle() == Texts{"collect w-1", "collect w-2", "stop w-1", "stop w-2"});
  CHECK_THROWS_WITH_AS(world.feed(input::Scale{"w", 3}), "w cannot be scaled: w-2 is still being removed", InputError);
  CHECK(world.state.plan.roles.at(0).replicas == 1);

  world.held.clear();
  world.settle();
  CHECK(shown_members(world.state).size() == 1);
  world.feed(input::Scale{"w", 2});
  CHECK(world.settle() == Texts{"start w-1"});
}

TEST_CASE("results are collected before a replica is removed for a restart") {
  World world("roles: {w: {command: [x], collect: [out], restart: {policy: on-failure, backoff: 1h}}}");
  world.settle();
  CHECK(world.exit({"w", 0}, 3) == Texts{"collect w-0", "stop w-0"});
}

TEST_CASE("results that are being collected survive one hurry, and their loss is an error") {
  World world("until: w\nroles: {w: {command: [x], collect: [out]}}");
  world.settle();
  world.held = {"collect w-0"};
  world.exit({"w", 0}, 0);
  world.feed(input::Hurry{});
  CHECK(world.pass(9s).empty());

  SUBCASE("they arrive") { world.held.clear(); }
  SUBCASE("the limit passes") { CHECK(world.pass(1s).at(0) == "give up results"); }
  SUBCASE("it is hurried again") { world.feed(input::Hurry{}); }
  world.settle();
  CHECK(world.has_ended());
  CHECK(world.outcome().code == (world.held.empty() ? "finished" : "results_lost"));
  CHECK(world.outcome().status == (world.held.empty() ? 0 : 125));
}

TEST_CASE("a failed session is held for a look, until its time is up or it is stopped") {
  World world("roles: {w: {replicas: 2, command: [x]}}", {.timeout = 60s, .keep_on_failure = 10min});
  world.settle();
  CHECK(world.exit({"w", 0}, 3).empty());
  CHECK(phase_of(world.state) == Phase::held);
  SUBCASE("its time is up") { world.pass(10min); }
  SUBCASE("it is stopped") { world.feed(input::Stop{{Code::stopped}, 130}); }
  world.settle();
  CHECK(world.has_ended());
  CHECK(world.outcome().status == 3);
}

TEST_CASE("a unit that another needs cannot be removed, and one that is free can") {
  World world("roles: {a: {command: [x]}, b: {command: [x], after: [a]}}");
  world.settle();
  CHECK_THROWS_AS(world.feed(input::Remove{"a"}), InputError);
  world.feed(input::Remove{"b"});
  CHECK(world.settle() == Texts{"stop b-0", "clear b"});
  CHECK(!world.state.units.contains("b"));
  CHECK(!world.state.verdict);
}

}  // namespace muster::machine
