#include "plan/codec.hpp"

#include "support/support.hpp"

namespace muster {
namespace {

const std::string samples = MUSTER_SOURCE_DIR "/tests/release/samples/order/";

/// The sample's plan, with its files named as an order names them.
Plan full_plan() {
  Plan plan = parse_plan(read_file(samples + "full.yaml"), "full.yaml");
  plan.origins.clear();
  plan.roles.at(0).files.at(0).local = "0.493";
  plan.roles.at(0).files.at(1).local = "1.tar";
  return plan;
}

}  // namespace

TEST_CASE("a plan that the release encoded by position reads as its session file does") {
  const Json order = parse_json(read_file(samples + "full.json")).value_or(nullptr);
  CHECK(to_json_text(encode_plan(decode_plan(order.at("plan")))) == to_json_text(encode_plan(full_plan())));
}

TEST_CASE("a plan's fields go by name, and come back as they were") {
  const Json encoded = encode_plan(full_plan());
  CHECK(encoded.at("roles").at(0).at("replicas") == 3);
  const Plan plan = decode_plan(encoded);
  CHECK(plan.annotations.at("example.com/note") == "für alle");
  CHECK(plan.roles.at(0).restart.when == Restart::When::on_failure);
  CHECK(plan.tasks.at(1).restart.backoff == 250ms);
  CHECK(encode_plan(plan) == encoded);
}

TEST_CASE("a field that only a later muster knows is refused by its name") {
  Json encoded = encode_plan(full_plan());
  encoded.as_object()["teleport"] = true;
  CHECK_THROWS_WITH_AS(decode_plan(encoded), doctest::Contains("teleport"), Error);
}

}  // namespace muster
