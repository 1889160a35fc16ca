#include "process/local_launcher.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process/guard.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// How long a program's leftovers get between TERM and KILL, once it has exited by itself.
constexpr Duration leftover_grace = 500ms;

/// Returns the child's end, and keeps ours.
Fd open_output(std::optional<AsyncFd>& ours) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  Fd theirs(ends[1]);
  ours.emplace(Fd(ends[0]));
  return theirs;
}

Fd open_input(const ProcessIo& io, std::optional<AsyncFd>& ours) {
  if (io.inherit_input) return Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3));
  if (!io.input) return open_file("/dev/null", O_RDONLY);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot make a pipe");
  Fd theirs(ends[1]);
  ours.emplace(Fd(ends[0]));
  return theirs;
}

class Child {
 public:
  Child(Command command, ProcessIo io)
      : command_(std::move(command)),
        io_(std::move(io)),
        guard_(command_, {open_input(io_, in_), open_output(out_), open_output(err_)}) {}

  Task<Exit> run() {
    co_await finally(stoppable(attend(), stop()), kill_and_join(), 10s);
    co_return exit_.value_or(Exit::outcome_unknown("its guard process was killed"));
  }

 private:
  Task<> attend() {
    return with_scope([this](Scope& scope) -> Task<> {
      if (out_) scope.spawn(pump(*out_, Stream::out));
      if (err_) scope.spawn(pump(*err_, Stream::err));
      co_await alongside(alongside(follow_reports(), sweep_leftovers()), feed());
    });
  }

  Task<> follow_reports() {
    while (const std::optional<guard::Report> report = co_await guard_.next_report()) {
      const int value = report->value;
      if (report->kind == guard::Report::started) {
        group_ = value;
        if (io_.started) io_.started();
        continue;
      }
      if (report->kind == guard::Report::ended) {
        exit_ = WIFSIGNALED(value) ? Exit::killed(WTERMSIG(value)) : Exit::exited(WEXITSTATUS(value));
      } else if (report->kind == guard::Report::not_run) {
        exit_ = Exit::not_run(command_.argv.at(0), value);
      } else {
        exit_ = Exit::without_status(
            Exit::Kind::unavailable,
            {.code = Code::bad_workdir, .subject = command_.workdir, .message = errno_text(value)});
      }
      exited_.set();
    }
    if (!exit_ && group_ != 0 && !gone_.is_set()) ::kill(-group_, SIGKILL);
    gone_.set();
  }

  Task<> sweep_leftovers() {
    co_await exited_.wait();
    if (stopping_) co_return;  // They share the program's own grace period.
    guard_.signal(SIGTERM);
    co_await grace_period(leftover_grace);
    guard_.signal(SIGKILL);
  }

  Task<> pump(AsyncFd& pipe, Stream stream) {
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

  Task<> feed() {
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

  Task<> stop() {
    stopping_ = true;
    guard_.signal(command_.stop.signal);
    guard_.signal(SIGCONT);
    co_await run_until(gone_.wait(), grace_period(command_.stop.grace));
    guard_.signal(SIGKILL);
    // A process in uninterruptible sleep is left to its guard.
    if (co_await with_timeout(10s, gone_.wait())) co_await forever();
  }

  /// For when a handler has thrown, or the caller was cancelled before the start.
  Task<> kill_and_join() {
    if (gone_.is_set()) co_return;
    guard_.signal(SIGKILL);
    while (co_await guard_.next_report()) continue;
  }

  Command command_;
  ProcessIo io_;
  std::optional<AsyncFd> in_;
  std::optional<AsyncFd> out_;
  std::optional<AsyncFd> err_;
  Guard guard_;
  std::optional<Exit> exit_;
  pid_t group_ = 0;
  bool stopping_ = false;
  Latch exited_;
  Latch gone_;
};

}  // namespace

Task<Exit> LocalLauncher::run(Command command, ProcessIo io) {
  co_await yield();  // Nothing is started for a cancelled caller.
  command.env.insert(env_.begin(), env_.end());
  if (command.workdir.empty()) command.workdir = workdir_;
  Child child(std::move(command), std::move(io));
  co_return co_await child.run();
}

}  // namespace muster
