#include "process/guard.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

// The guard's executable is part of the library, so that an embedder has no second file to install.
asm(".pushsection .rodata\n"
    "muster_guard_begin: .incbin \"" MUSTER_GUARD_FILE
    "\"\n"
    "muster_guard_end:\n"
    ".popsection\n");
extern "C" const char muster_guard_begin[];  // NOLINT(modernize-avoid-c-arrays)
extern "C" const char muster_guard_end[];    // NOLINT(modernize-avoid-c-arrays)

namespace muster {
namespace {

/// Duplicates `fd` to a number above those that the guard gets, so that moving one descriptor into place cannot
/// overwrite another.
Fd out_of_the_way(const Fd& fd) {
  Fd copy(::fcntl(fd.get(), F_DUPFD_CLOEXEC, guard::request_fd + 1));
  if (!copy) throw_errno("cannot start a process");
  return copy;
}

Fd memory_file(std::string_view content) {
  const Fd file(::memfd_create("guard", MFD_CLOEXEC));
  if (!file || write_fully(file.get(), content) != 0) throw_errno("cannot start a process");
  return out_of_the_way(file);
}

std::string guard_path() {
  static const Fd image = memory_file({muster_guard_begin, muster_guard_end});
  return "/proc/self/fd/" + std::to_string(image.get());
}

std::string request_for(const Command& command) {
  std::string request;
  const auto add = [&](std::string_view text) { request.append(text).push_back('\0'); };
  add(command.workdir);
  add(std::to_string(command.argv.size()));
  for (const std::string& argument : command.argv) add(argument);
  for (const auto& [name, value] : command.env) add((name + "=").append(value));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!command.env.contains(std::string(*entry, std::strcspn(*entry, "=")))) add(*entry);
  }
  return request;
}

pid_t spawn_guard(const std::array<Fd, 5>& descriptors) {
  const std::string path = guard_path();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; const Fd& fd : descriptors) posix_spawn_file_actions_adddup2(&actions, fd.get(), number++);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, &all);
  // The guard gets its own POSIX session, so it survives a KILL that is sent to muster's process group.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  std::string name = "guard";
  const std::array<char*, 2> argv{name.data(), nullptr};
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, path.c_str(), &actions, &attributes, argv.data(), &argv.back());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw Error("cannot start the guard process from a memory file: " + errno_text(error));
  return pid;
}

}  // namespace

Guard::Guard(const Command& command, std::array<Fd, 3> stdio) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot start a process");
  const Fd theirs(ends[1]);
  control_.emplace(Fd(ends[0]));
  const pid_t pid = spawn_guard({out_of_the_way(stdio[0]), out_of_the_way(stdio[1]), out_of_the_way(stdio[2]),
                                 out_of_the_way(theirs), memory_file(request_for(command))});
  // If the embedding program ignores SIGCHLD, the guard may already be gone, and then needs no reaping.
  if (Fd pidfd{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))}) pidfd_.emplace(std::move(pidfd));
}

Task<std::optional<guard::Report>> Guard::next_report() {
  while (true) {
    guard::Report report{};
    const ssize_t size = ::recv(control_->get(), &report, sizeof(report), 0);
    if (size == sizeof(report)) co_return report;
    // If the guard exits before it has read a signal request, one ECONNRESET comes before its last reports.
    if (size < 0 && errno == ECONNRESET) continue;
    if (size >= 0 || errno != EAGAIN) break;
    co_await control_->readable();
  }
  if (pidfd_) {
    co_await pidfd_->readable();
    siginfo_t ignored{};
    ::waitid(P_PIDFD, pidfd_->get(), &ignored, WEXITED | WNOHANG);
  }
  co_return std::nullopt;
}

void Guard::signal(int number) const noexcept { ::send(control_->get(), &number, sizeof(number), MSG_NOSIGNAL); }

}  // namespace muster
