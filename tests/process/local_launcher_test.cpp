#include "process/local_launcher.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include "support/support.hpp"

namespace muster {

TEST_CASE("Asio trap: exit 15 differs from death by TERM, and a failed exec leaves no zombie") {
  run_real([]() -> Task<> {
    LocalLauncher here;
    const Captured exited = co_await capture(here, shell_command("exit 15"));
    const Captured killed = co_await capture(here, shell_command("kill -TERM $$"));
    const Captured missing = co_await capture(here, {.argv = {"no-such-program"}});
    const Captured unusable = co_await capture(here, {.argv = {"/etc/passwd"}});
    CHECK(exited.exit.status == 15);
    CHECK(killed.exit.status == 143);
    CHECK(missing.exit.status == 127);
    CHECK(unusable.exit.status == 126);
    CHECK(::waitpid(-1, nullptr, WNOHANG) == -1);
  });
}

TEST_CASE("Asio trap: a child has a process group of its own") {
  run_real([]() -> Task<> {
    LocalLauncher here;
    const Captured group = co_await capture(here, shell_command("cut -d' ' -f5 /proc/$$/stat"));
    CHECK(std::stoi(group.out) != ::getpgrp());
  });
}

TEST_CASE("report 20: an exit is noticed while a grandchild holds the pipe") {
  run_real([]() -> Task<> {
    LocalLauncher here;
    const Captured result = co_await capture(here, shell_command("sleep 300 & echo $! >&2; printf done; exit 3"));
    CHECK(result.exit.status == 3);
    CHECK(result.out == "done");
    CHECK(::kill(std::stoi(result.err), 0) == -1);
  });
}

TEST_CASE("the library leaves its host's own children unreaped") {
  const pid_t own = ::fork();
  if (own == 0) ::_exit(9);
  run_real([]() -> Task<> {
    LocalLauncher here;
    co_await capture(here, {.argv = {"true"}});
  });
  int status = 0;
  CHECK(::waitpid(own, &status, 0) == own);
  CHECK(WEXITSTATUS(status) == 9);
}

}  // namespace muster
