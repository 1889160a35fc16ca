#include "session/files/deliveries.hpp"

#include "support/support.hpp"

namespace muster {
namespace {

Delivery tree_at(std::string remote, const Texts& paths) {
  Contents contents;
  for (const std::string& path : paths) contents.entries.push_back({.path = path});
  return {.package = std::make_shared<Contents>(std::move(contents)), .remote = std::move(remote)};
}

std::vector<std::int64_t> kept_of(std::initializer_list<Delivery> all) {
  Semaphore transfers(1);
  Courier courier;
  Deliveries deliveries(transfers, courier);
  for (const Delivery& each : all) deliveries.add(each);
  std::vector<std::int64_t> numbers;
  for (auto next = deliveries.first_after(0); next; next = deliveries.first_after(next->number))
    numbers.push_back(next->number);
  return numbers;
}

}  // namespace

TEST_CASE("a delivery that a later one overwrites is not sent to new replicas") {
  using Numbers = std::vector<std::int64_t>;
  CHECK(kept_of({tree_at("note", {"."}), tree_at("other", {"."}), tree_at("./note", {"."})}) == Numbers{2, 3});
  CHECK(kept_of({tree_at("data/a", {"."}), tree_at("data", {".", "a"})}) == Numbers{2});
  CHECK(kept_of({tree_at("data", {".", "a"}), tree_at("data", {".", "b"})}) == Numbers{1, 2});
}

}  // namespace muster
