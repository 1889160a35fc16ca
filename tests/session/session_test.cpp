// The library as an embedder sees it.
#include "muster/session.hpp"

#include "support/support.hpp"

namespace muster {

TEST_CASE("roles can be added to a running session, and removed once nothing needs them") {
  const TemporaryFolder state;
  run_real([&]() -> Task<> {
    std::string output;
    Session session({.name = "live"}, {.local = true, .state_folder = state.path, .on_log = [&](const LogLines& lines) {
                                         output += lines.text;
                                       }});
    const auto drive = [&]() -> Task<> {
      session.add(RoleSpec{.name = "pool", .replicas = 2});
      session.add(
          TaskSpec{.name = "say", .place = TaskSpec::Place::each, .role = "pool", .command = {"echo", "{{x}}"}});
      CHECK_THROWS_AS(session.add(RoleSpec{.name = "say"}), InputError);
      const bool ready = co_await session.ready("say");
      CHECK(ready);
      const std::string refusal = co_await failure_of(session.remove("pool"));
      CHECK(refusal.starts_with("pool is still needed"));
      co_await session.remove("say");
      co_await session.remove("pool");
      CHECK(session.members().empty());
      session.stop("enough", 7);
    };
    const Outcome outcome = co_await alongside(session.run(), drive());
    CHECK(outcome.status == 7);
    CHECK(output == "{{x}}\n{{x}}\n");
  });
}

TEST_CASE("a cancelled session is torn down before the cancellation goes on") {
  const TemporaryFolder state;
  run_real([&]() -> Task<> {
    int pid = 0;
    Latch started;
    Plan plan{.name = "cancelled",
              .roles = {{.name = "w", .main = {.command = {"sh", "-c", "echo $$; exec sleep 300"}}}}};
    Session session(plan, {.local = true, .state_folder = state.path, .on_log = [&](const LogLines& lines) {
                             pid = std::stoi(std::string(lines.text));
                             started.set();
                           }});
    const std::optional<Outcome> outcome = co_await run_until(session.run(), started.wait());
    CHECK_FALSE(outcome.has_value());
    CHECK(::kill(pid, 0) == -1);
  });
}

}  // namespace muster
