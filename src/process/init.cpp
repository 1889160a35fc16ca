#include "process/init.hpp"

#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "muster/runtime.hpp"

namespace muster {

Task<> reap_orphans() {
  Signals children{SIGCHLD};
  while (true) {
    while (::waitpid(-1, nullptr, WNOHANG) > 0) continue;
    co_await children.next();
  }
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
