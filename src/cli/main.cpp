#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/commands/commands.hpp"
#include "cli/context.hpp"
#include "cli/parser/parser.hpp"
#include "kube/api_error.hpp"
#include "plan/names.hpp"
#include "process/agent_files.hpp"
#include "process/init.hpp"
#include "runtime/text.hpp"
#include "runtime/trace.hpp"
#include "status/exit.hpp"
#include "status/report.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

/// After a signal, a reader that takes nothing for this long no longer holds muster up.
constexpr Duration stall_limit = 5s;

void declare_commands(Command& muster) {
  using Add = void (*)(Command&);
  const std::vector<std::pair<std::string, std::vector<Add>>> topics{
      {"Start a job", {add_run, add_submit, add_up, add_attach, add_coordinate}},
      {"Look at jobs", {add_list, add_get, add_logs, add_stacks, add_top}},
      {"Work with a job", {add_delete, add_fetch, add_exec, add_cp, add_forward, add_scale, add_resume, add_control}},
      {"Notebooks, engines and the server", {add_notebook, add_environment, add_mars, add_graphscope, add_serve}},
      {"Upkeep", {add_doctor, add_prune, add_gc}}};
  for (const auto& [heading, commands] : topics) {
    muster.topic(heading);
    for (const Add add : commands) add(muster);
  }
}

Task<int> run_command(Context& context, const Request& request) {
  try {
    co_return co_await request.run(context);
  } catch (const std::runtime_error& error) {
    context.console.say("error: " + describe({.reason = error.what(), .hint = kube::cause_of(error).hint}));
    if (dynamic_cast<const InputError*>(&error) != nullptr) co_return status_bad_input;
    co_return request.passes_on_status ? status_muster_failed : 1;
  }
}

bool is_ignored(int number) {
  struct sigaction current{};
  return ::sigaction(number, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

/// One run of muster: the command, and what can interrupt it.
class Program {
 public:
  explicit Program(Request request) : request_(std::move(request)) {}

  Task<int> run() {
    if (request_.verbose) trace_to([this](std::string_view line) { context_.console.say(line); });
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
    status_ = co_await run_command(context_, request_);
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

  Request request_;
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
  // OpenSSL's clean-up at exit would cost time, and race with helper threads that were left to finish alone.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  try {
    // An image that has only muster thereby has its agent too, which takes in the files of a detached session.
    if (argc > 2 && std::string_view(argv[1]) == "agent") {
      ::execv(own_agent_path().c_str(), argv + 1);
      throw_errno("cannot start the agent");
    }
    if (argc > 1 && std::string_view(argv[1]) == "coordinate" && ::getpid() == 1) respawn_when_killed();
    cli::Request request = cli::parse({argv + std::min(argc, 1), argv + argc}, cli::declare_commands);
    if (request.exit_status) return *request.exit_status;
    raise_open_file_limit();
    Loop loop;
    cli::Program program(std::move(request));
    return loop.run(program.run());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "muster: internal error: %s\n", error.what());
    return status_muster_failed;
  }
}
