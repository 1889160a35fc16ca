#include "process/init.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "muster/runtime.hpp"

namespace muster {

Task<> reap_orphans() {
  Signals children{SIGCHLD};
  while (true) {
    while (::waitpid(-1, nullptr, WNOHANG) > 0) continue;
    co_await children.next();
  }
}

void respawn_when_killed() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &before);
  bool is_ending = false;
  while (true) {
    const std::time_t began = std::time(nullptr);
    const pid_t child = ::fork();
    if (child <= 0) break;
    int status = 0;
    for (pid_t ended = 0; ended != child;) {
      ended = ::waitpid(-1, &status, WNOHANG);
      if (ended > 0) continue;
      const int number = ::sigwaitinfo(&all, nullptr);
      is_ending = is_ending || number == SIGTERM || number == SIGINT;
      if (number > 0 && number != SIGCHLD) ::kill(child, number);
    }
    if (WIFEXITED(status) || is_ending) ::_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    // One that dies as it starts must not load the API server.
    if (std::time(nullptr) - began < 2) ::sleep(1);
  }
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
}

void raise_open_file_limit() noexcept {
  // Children inherit the limit, and some programs loop over every possible descriptor, so it is kept moderate.
  constexpr rlim_t enough = 65536;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= enough) return;
  limit.rlim_cur = std::min(limit.rlim_max, enough);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace muster
