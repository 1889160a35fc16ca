#include "jobs/detached/order.hpp"

#include <doctest/doctest.h>

using namespace muster;

TEST_CASE("results keep their paths below the current folder, and others get names that do not clash") {
  const std::vector<std::pair<std::string, std::string>> renamed{{"/home/me/out/", "out"},
                                                                 {"runs/7", "runs/7"},
                                                                 {"/scratch/out", "out-2"},
                                                                 {"../other/out", "out-3"},
                                                                 {"/scratch/./out", "out-2"},
                                                                 {"..", "results"},
                                                                 {".", "."}};
  Plan plan{.name = "demo", .roles = {{.name = "w"}}};
  for (const auto& [given, expected] : renamed) plan.roles[0].collect.push_back({.local = given});
  make_results_portable(plan, "/home/me");
  for (std::size_t i = 0; i < renamed.size(); ++i) CHECK(plan.roles[0].collect[i].local == renamed[i].second);
}
