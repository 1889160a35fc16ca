// Which member a failed session names as its cause.

#include "session/world.hpp"

namespace muster::machine {
namespace {

const std::string ranks = "until: w\nroles: {w: {replicas: 4, command: [x]}}";

Texts raising(const std::string& error) {
  return {"Traceback (most recent call last):", "  File \"train.py\", line 9, in <module>", "    step()", error};
}

Texts losing_peer(int port) {
  return raising("RuntimeError: [gloo/pair.cc:547] Connection closed by peer [10.0.0.2]:" + std::to_string(port));
}

}  // namespace

TEST_CASE("last lines tell a program's own error from the loss of a peer") {
  using Kind = Complaint::Kind;
  CHECK(read_complaint(raising("ValueError: bad batch")).kind == Kind::own);
  CHECK(read_complaint(raising("ValueError: bad batch")).line == "ValueError: bad batch");
  CHECK(read_complaint(losing_peer(1)).kind == Kind::peer);
  CHECK(read_complaint(losing_peer(1)).signature() == read_complaint(losing_peer(22)).signature());
  CHECK(read_complaint({"[rank1]:     step()", "[rank1]: KeyError: 'x'"}).line == "KeyError: 'x'");
  CHECK(read_complaint({"epoch 1", "ValueError: it only says so"}).kind == Kind::none);

  Texts outlived = raising("ValueError: caught and logged");
  outlived.resize(40, "epoch");
  CHECK(read_complaint(outlived).kind == Kind::none);
}

TEST_CASE("an error about a peer is found on a later line of the message, before native frames") {
  Texts lines = raising("xgboost.core.XGBoostError: result.cc:83:");
  lines.insert(lines.end(), {"", "- [loop.cc:101]: Encountered EOF. The other end is likely closed.", "Stack trace:"});
  lines.resize(lines.size() + 20, "  [bt] (0) libxgboost.so(+0x11031e)");
  CHECK(read_complaint(lines).kind == Complaint::Kind::peer);
}

TEST_CASE("under torchrun, a rank that died without a word is the cause of the other ranks' errors") {
  const auto ending_with = [](const std::string& status) {
    Texts lines = losing_peer(1);
    lines.insert(lines.end(), {"    raise ChildFailedError(", "torch.distributed.ChildFailedError: ", "Root Cause:",
                               "  rank      : 3 (local_rank: 1)", "  exitcode  : " + status + " (pid: 30206) "});
    return read_complaint(lines);
  };
  CHECK(ending_with("7").line == "rank 3 exited with status 7");
  CHECK(ending_with("-11").line == "rank 3 was killed by signal 11");
  CHECK(ending_with("1").kind == Complaint::Kind::peer);
}

TEST_CASE("an exception that was handled is not the cause of a later exit") {
  Texts lines = raising("FileNotFoundError: cache.bin");
  lines.emplace_back("carrying on");
  CHECK(sentence(Failure::of("w-0", Exit::exited(7), lines)) == "w-0 exited with status 7");
}

TEST_CASE("the rank that fails first is the cause, though its peers exit before it") {
  World world(ranks);
  world.settle();
  for (const int peer : {0, 1, 3}) CHECK(world.exit({"w", peer}, 1, losing_peer(peer)).empty());
  Texts own;
  SUBCASE("with an exception") { own = raising("ValueError: bad batch"); }
  SUBCASE("with a hard exit, which prints nothing") {}
  world.exit({"w", 2}, 7, own);

  const Outcome outcome = world.outcome();
  CHECK(world.has_ended());
  CHECK(outcome.source == "w-2");
  CHECK(outcome.status == 7);
  REQUIRE(outcome.others.size() == 1);
  CHECK(outcome.others[0].sources == Texts{"w-0", "w-1", "w-3"});
}

TEST_CASE("a rank that has printed its error and never exits is the cause") {
  World world(ranks);
  world.settle();
  world.printed["w-2"] = raising("ValueError: bad batch");
  world.exit({"w", 0}, 1, losing_peer(0));
  world.pass(20s);
  CHECK(world.outcome().source == "w-2");
  CHECK(world.outcome().code == "raised");
}

TEST_CASE("a connection error that nothing explains is the cause after a short wait") {
  World world(ranks);
  world.settle();
  world.exit({"w", 1}, 1, losing_peer(1));
  world.pass(4s);
  CHECK(!world.state.verdict);
  SUBCASE("the wait ends") { world.pass(1s); }
  SUBCASE("a stop does not hide it") { world.feed(input::Stop{{Code::stopped}, 130}); }
  CHECK(world.outcome().source == "w-1");
  CHECK(world.outcome().status == 1);
}

TEST_CASE("each distinct failure is shown once") {
  World world(ranks);
  world.settle();
  world.printed = {
      {"w-1", raising("KeyError: 'x'")}, {"w-2", raising("KeyError: 'x'")}, {"w-3", raising("OSError: y")}};
  world.exit({"w", 0}, 1, raising("ValueError: bad batch"));
  const Outcome outcome = world.outcome();
  CHECK(outcome.source == "w-0");
  REQUIRE(outcome.others.size() == 2);
  CHECK(outcome.others[0].sources == Texts{"w-1", "w-2"});
  CHECK(outcome.others[1].sources == Texts{"w-3"});
}

TEST_CASE("a group restarts for the first cause, and its peers' errors cost no restart") {
  World world("roles: {w: {replicas: 2, command: [x], restart: {policy: on-failure, limit: 1, group: true}}}");
  world.settle();
  world.exit({"w", 0}, 1, losing_peer(0));
  world.exit({"w", 1}, 7);
  CHECK(world.member({"w", 1}).detail.number == 7);
  CHECK(world.member({"w", 0}).detail == Cause{Code::restarting_with, "w-1"});
  CHECK(world.pass(1min) == Texts{"start w-0", "start w-1"});
}

TEST_CASE("a failure after the deciding member's success is not kept quiet") {
  World world("until: a\nroles: {a: {command: [x]}, b: {command: [x], finish_within: 30s}}");
  world.settle();
  world.exit({"a", 0}, 0);
  world.exit({"b", 0}, 4);
  CHECK(world.outcome().status == 0);
  CHECK(world.outcome().code == "finished_with_failures");
  CHECK(world.outcome().reason.find("b-0 exited with status 4") != std::string::npos);
}

TEST_CASE("a replica that never starts is named, and fails a session that counts late failures") {
  for (const bool counts : {false, true}) {
    World world("until: a\nroles: {a: {command: [x]}, b: {command: [x], finish_within: 30s}}");
    world.state.plan.counts_late_failures = counts;
    world.held = {"start b-0"};
    world.settle();
    world.exit({"a", 0}, 0);
    world.pass(30s);
    CHECK(world.outcome().status == (counts ? 125 : 0));
    CHECK(world.outcome().code == (counts ? "never_started" : "finished_with_failures"));
    CHECK(world.outcome().reason.find("b-0 had still not started 30s after a") != std::string::npos);
  }
}

}  // namespace muster::machine
