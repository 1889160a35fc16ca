#include "agent/child/guard.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace muster::agent {
namespace {

/// Duplicates `fd` to a number above those that the guard gets, so that moving one descriptor into place cannot
/// overwrite another.
Fd out_of_the_way(const Fd& fd) {
  Fd copy(::fcntl(fd.get(), F_DUPFD_CLOEXEC, guard::request_fd + 1));
  if (!copy) throw_errno("cannot start a process");
  return copy;
}

std::string request_for(const Program& program) {
  std::string request;
  const auto add = [&](std::string_view text) { request.append(text).push_back('\0'); };
  add(program.workdir);
  add(std::to_string(program.argv.size()));
  for (const std::string& argument : program.argv) add(argument);
  for (const auto& [name, value] : program.env) add((name + "=").append(value));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!program.env.contains(std::string(*entry, std::strcspn(*entry, "=")))) add(*entry);
  }
  return request;
}

}  // namespace

Fd memory_file(std::string_view content, bool executable) {
  // With vm.memfd_noexec, a file runs only if it was made with this flag, which kernels before 6.3 refuse.
  constexpr unsigned may_execute = 0x10;
  Fd file(executable ? ::memfd_create("muster-agent", MFD_CLOEXEC | may_execute) : -1);
  if (!file) file = Fd(::memfd_create("muster-agent", MFD_CLOEXEC));
  if (!file || write_fully(file.get(), content) != 0) throw_errno("cannot start a process");
  return out_of_the_way(file);
}

Guard::Guard(const Program& program, std::array<Fd, 3> stdio, const Spawn& spawn) {
  if (program.argv.empty()) throw Error("a command needs a program");
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot start a process");
  const Fd theirs(ends[1]);
  control_.emplace(Fd(ends[0]));
  pid_ = spawn({out_of_the_way(stdio[0]), out_of_the_way(stdio[1]), out_of_the_way(stdio[2]), out_of_the_way(theirs),
                memory_file(request_for(program), false)});
  // If this process ignores SIGCHLD, the guard may already be gone, and then needs no reaping.
  if (Fd pidfd{static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0))}) pidfd_.emplace(std::move(pidfd));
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

}  // namespace muster::agent
