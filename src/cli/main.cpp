#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/crypto.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "plan/names.hpp"
#include "process/init.hpp"
#include "runtime/trace.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

/// After a signal, a reader that takes nothing for this long no longer holds muster up.
constexpr Duration stall_limit = 5s;

Task<int> run_command(Context& context) {
  static const std::map<std::string, Task<int> (*)(Context&)> commands{{"up", up},
                                                                       {"submit", submit},
                                                                       {"run", run_script},
                                                                       {"top", top},
                                                                       {"serve", serve},
                                                                       {"coordinate", coordinate},
                                                                       {"scale", scale},
                                                                       {"mars", run_mars},
                                                                       {"notebook", notebook},
                                                                       {"environment", environment},
                                                                       {"prune", prune},
                                                                       {"list", list},
                                                                       {"get", get},
                                                                       {"logs", logs},
                                                                       {"delete", remove},
                                                                       {"doctor", doctor},
                                                                       {"gc", gc},
                                                                       {"exec", exec},
                                                                       {"cp", copy},
                                                                       {"forward", forward},
                                                                       {"graphscope", run_graphscope}};
  try {
    co_return co_await commands.at(context.arguments.command)(context);
  } catch (const std::runtime_error& error) {
    context.console.say("error: " + describe({.reason = error.what(), .hint = kube::hint_for(error)}));
    if (dynamic_cast<const InputError*>(&error) != nullptr) co_return 2;
    // These pass on a program's status, so their own must stand out.
    const std::string& command = context.arguments.command;
    co_return command == "up" || command == "submit" || command == "run" || command == "mars" || command == "exec" ||
            (command == "graphscope" && context.arguments.verb.empty())
        ? status_muster_failed
        : 1;
  }
}

bool is_ignored(int number) {
  struct sigaction current{};
  return ::sigaction(number, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

/// One run of muster: the command, and what can interrupt it.
class Program {
 public:
  explicit Program(Arguments arguments) : context_{std::move(arguments)} {}

  Task<int> run() {
    if (context_.arguments.verbose) trace_to([this](std::string_view line) { context_.console.say(line); });
    co_await with_scope([this](Scope& scope) -> Task<> {
      scope.spawn(context_.console.run());
      scope.spawn(reap_orphans());
      scope.spawn(heed_signals());
      scope.spawn(heed_stdout());
      scope.spawn(give_up_on_stall(context_.console.out()));
      scope.spawn(give_up_on_stall(context_.console.err()));
      co_await with_scope([this](Scope& command) { return run_in(command); });
      context_.interrupt = [](const std::string&, int, bool) {};
      co_await finish_output();
      scope.cancel("muster is done");
    });
    trace_to({});
    co_return status_;
  }

 private:
  Task<> run_in(Scope& scope) {
    context_.interrupt = [this, &scope](const std::string& reason, int status, bool again) {
      if (!scope.cancelled()) status_ = status;
      scope.cancel(reason);
      if (again) scope.hurry();
    };
    status_ = co_await run_command(context_);
  }

  Task<> heed_signals() {
    for (bool again = false;; again = true) {
      const int number = co_await signals_.next();
      signalled_.set();
      context_.signalled = true;
      context_.interrupt("stopped by SIG" + signal_name(number), 128 + number, again);
    }
  }

  /// A reader that has gone, as in `muster up | head`, stops muster as SIGPIPE would, but in good order.
  Task<> heed_stdout() {
    co_await context_.console.out().failed();
    const int error = context_.console.out().error();
    context_.interrupt(
        error == EPIPE ? "stopped, because stdout was closed" : "cannot write to stdout: " + errno_text(error),
        status_after(error), false);
  }

  static int status_after(int error) { return error == EPIPE ? 128 + SIGPIPE : status_muster_failed; }

  Task<> give_up_on_stall(Output& output) {
    co_await signalled_.wait();
    co_await output.stalled(stall_limit);
    output.abandon(ETIMEDOUT);
  }

  Task<> finish_output() {
    co_await context_.console.flush();
    const int error = context_.console.out().error();
    if (error == 0) co_return;
    if (status_ == 0) status_ = status_after(error);
    if (error == EPIPE) co_return;
    context_.console.say(fmt::format("not all lines reached stdout ({}); `muster logs` has those that were saved",
                                     error == ETIMEDOUT ? "its reader has stalled" : errno_text(error)));
    co_await context_.console.flush();
  }

  Context context_;
  // PID 1 gets only signals that it handles. Under nohup, SIGHUP stays ignored.
  Signals signals_{SIGINT, SIGTERM, SIGQUIT, is_ignored(SIGHUP) ? SIGTERM : SIGHUP};
  Latch signalled_;
  int status_ = 0;
};

}  // namespace
}  // namespace muster::cli

int main(int argc, char** argv) {
  using namespace muster;
  // If a standard descriptor were closed, the first socket would take its number and get its text.
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  // Its clean-up at exit would cost time, and race with helper threads that were left to finish alone.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  try {
    cli::Arguments arguments = cli::parse_arguments(argc, argv);
    if (arguments.exit_status) return *arguments.exit_status;
    raise_open_file_limit();
    Loop loop;
    cli::Program program(std::move(arguments));
    return loop.run(program.run());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "muster: internal error: %s\n", error.what());
    return status_muster_failed;
  }
}
