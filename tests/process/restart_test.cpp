#include "process/restart.hpp"

#include "support/support.hpp"

namespace muster {

TEST_CASE("on-failure restarts three times with a doubling delay, and a disruption uses up none") {
  RestartCounter counter({.when = Restart::When::on_failure});
  CHECK(counter.after(Exit::exited(1)) == 1s);
  CHECK(counter.after(Exit::without_status(Exit::Kind::disrupted, {})) == 1s);
  CHECK(counter.after(Exit::killed(SIGKILL)) == 2s);
  CHECK(counter.after(Exit::exited(1)) == 4s);
  CHECK_FALSE(counter.after(Exit::exited(1)));
}

TEST_CASE("what is final under each restart policy") {
  CHECK_FALSE(RestartCounter({}).after(Exit::without_status(Exit::Kind::disrupted, {})));
  CHECK_FALSE(RestartCounter({.when = Restart::When::on_failure}).after(Exit::exited(0)));
  CHECK(RestartCounter({.when = Restart::When::always}).after(Exit::exited(0)));
  CHECK_FALSE(RestartCounter({.when = Restart::When::always}).after(Exit::without_status(Exit::Kind::unavailable, {})));
}

}  // namespace muster
