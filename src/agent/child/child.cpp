#include "agent/child/child.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

/// How long a program's leftovers get between TERM and KILL, once it has exited.
constexpr Duration leftover_grace = 500ms;

Fd open_input(const ChildIo& io, std::optional<AsyncFd>& ours) {
  if (io.inherit_input) return Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
  if (!io.input) {
    // A chroot may have no /dev.
    Fd null(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    return null ? std::move(null) : memory_file("", false);
  }
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot make a pipe");
  Fd theirs(ends[1]);
  ours.emplace(Fd(ends[0]));
  return theirs;
}

Ending ending_of(const guard::Report& report) {
  using How = Ending::How;
  if (report.kind == guard::Report::not_run) return {How::not_run, report.value};
  if (report.kind == guard::Report::bad_folder) return {How::bad_folder, report.value};
  return WIFSIGNALED(report.value) ? Ending{How::killed, WTERMSIG(report.value)}
                                   : Ending{How::exited, WEXITSTATUS(report.value)};
}

}  // namespace

Fd open_output(std::optional<AsyncFd>& ours) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  Fd theirs(ends[1]);
  ours.emplace(Fd(ends[0]));
  return theirs;
}

Child::Child(Program program, ChildIo io, const Guard::Spawn& spawn)
    : program_(std::move(program)),
      io_(std::move(io)),
      guard_(program_, {open_input(io_, in_), open_output(out_), open_output(err_)}, spawn) {}

Task<> Child::run() { return finally(stoppable(attend(), stop()), kill_and_join(), 10s); }

Task<> Child::attend() {
  return with_scope([this](Scope& scope) -> Task<> {
    scope.spawn(pump(*out_, Stream::out));
    scope.spawn(pump(*err_, Stream::err));
    co_await alongside(alongside(follow_reports(), sweep_leftovers()), feed());
  });
}

Task<> Child::follow_reports() {
  while (const std::optional<guard::Report> report = co_await guard_.next_report()) {
    if (report->kind == guard::Report::started) {
      group_ = report->value;
      if (io_.started) io_.started();
    } else {
      ending_ = ending_of(*report);
      ending_.peak_memory = std::uint64_t{report->peak_memory} << 10;
      exited_.set();
    }
  }
  if (!exited_.is_set() && group_ != 0) ::kill(-group_, SIGKILL);
  gone_.set();
}

Task<> Child::sweep_leftovers() {
  co_await exited_.wait();
  if (all_were_signalled_) co_return;  // They share the program's own grace period.
  if (program_.awaits_descendants && ending_.how == Ending::How::exited && ending_.value == 0) co_return;
  guard_.signal(SIGTERM);
  co_await grace_period(leftover_grace);
  guard_.signal(SIGKILL);
}

Task<> Child::pump(AsyncFd& pipe, Stream stream) {
  // The end of the pipe is not waited for: it may have been handed to a process that is no descendant.
  while (!gone_.is_set()) {
    const std::string_view bytes = pipe.read_now();
    if (!bytes.empty()) {
      co_await io_.output(stream, bytes);
      co_await yield();
    } else if (pipe.ended()) {
      co_return;
    } else {
      co_await race(pipe.readable(), gone_.wait());
    }
  }
  for (auto bytes = pipe.read_now(); !bytes.empty(); bytes = pipe.read_now()) co_await io_.output(stream, bytes);
}

Task<> Child::feed() {
  if (!in_) co_return;
  for (std::string bytes = co_await io_.input(); !bytes.empty(); bytes = co_await io_.input()) {
    try {
      co_await in_->write(bytes);
    } catch (const Error&) {
      co_return;  // The program has stopped reading; its exit status says whether that is a fault.
    }
  }
  ::shutdown(in_->get(), SHUT_WR);
}

Task<> Child::stop() {
  all_were_signalled_ = !io_.signals_only_program;
  all_were_signalled_ ? guard_.signal(program_.stop_signal) : guard_.signal_program(program_.stop_signal);
  guard_.signal(SIGCONT);
  co_await run_until(gone_.wait(), grace_period(program_.grace_ms * 1ms));
  guard_.signal(SIGKILL);
  // A process in uninterruptible sleep is left to its guard.
  if (co_await with_timeout(10s, gone_.wait())) co_await forever();
}

/// For when a handler has thrown, or the caller was cancelled before the start.
Task<> Child::kill_and_join() {
  if (gone_.is_set()) co_return;
  guard_.signal(SIGKILL);
  while (co_await guard_.next_report()) continue;
}

}  // namespace muster::agent
