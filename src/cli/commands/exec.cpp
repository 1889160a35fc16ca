#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "cli/commands/commands.hpp"
#include "cli/common/place.hpp"
#include "runtime/worker.hpp"
#include "status/report.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string replica;
  std::vector<std::string> command;
  bool input = false;
  bool terminal = false;
  Place place;
};

/// While it lives, keys such as Ctrl-C go to the far side.
class RawTerminal {
 public:
  RawTerminal() {
    ::tcgetattr(STDIN_FILENO, &before_);
    termios raw = before_;
    ::cfmakeraw(&raw);
    ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal() { ::tcsetattr(STDIN_FILENO, TCSANOW, &before_); }

  /// The first call gives the size at once. Later calls wait until it has changed.
  Task<kube::TerminalSize> next_size() {
    if (std::exchange(asked_, true)) co_await resizes_.next();
    winsize size{};
    ::ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    co_return size.ws_col == 0 ? kube::TerminalSize{} : kube::TerminalSize{size.ws_col, size.ws_row};
  }

 private:
  termios before_{};
  Signals resizes_{SIGWINCH};
  bool asked_ = false;
};

/// Returns only if the program cannot be run.
Exit become(muster::Command command, bool keep_input) {
  if (!keep_input) ::dup2(open_file("/dev/null", O_RDONLY).get(), STDIN_FILENO);
  if (!command.workdir.empty() && ::chdir(command.workdir.c_str()) != 0) throw_errno("cannot enter " + command.workdir);
  for (const auto& [name, value] : command.env) ::setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> argv;
  argv.reserve(command.argv.size() + 1);
  for (std::string& word : command.argv) argv.push_back(word.data());
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  return Exit::not_run(command.argv[0], errno);
}

std::string read_some_input() {
  std::string bytes(65536, '\0');
  bytes.resize(std::max<ssize_t>(0, ::read(STDIN_FILENO, bytes.data(), bytes.size())));
  return bytes;
}

Task<Exit> run_for_user(Context& context, const Options& options, ReplicaAccess& replica) {
  if (std::optional<muster::Command> stand_in = replica.stand_in(options.command, options.input, options.terminal)) {
    co_await context.console.flush();
    co_return become(std::move(*stand_in), options.input || options.terminal);
  }
  ProcessIo io{.output = [&](Origin from, std::string_view bytes) {
    from.stream == Stream::err ? context.console.print_error(bytes) : context.console.print(bytes);
    return context.console.room();
  }};
  if (!options.input && !options.terminal) {
    // It goes through an agent if the pod has or takes one, so that the command ends with muster.
    Exit exit;
    bool was_reached = false;
    co_await replica.visit([&](std::shared_ptr<AgentClient> agent) -> Task<> {
      exit = co_await agent->run({.argv = options.command}, io);
      was_reached = agent->was_reached();
    });
    const bool has_none = !was_reached && (exit.cause.code == Code::no_shell || exit.cause.code == Code::no_agent);
    if (!has_none || options.place.execs_via_kubectl()) co_return exit;
  }
  Worker reader;
  if (options.input || options.terminal) io.input = [&] { return reader.run(read_some_input); };
  if (!options.terminal) co_return co_await replica.run_bare(options.command, io, {});
  RawTerminal terminal;
  const Exit exit = co_await replica.run_bare(options.command, io, [&] { return terminal.next_size(); });
  co_await context.console.flush();
  co_return exit;
}

Task<int> exec(Context& context, const Options& options) {
  if (options.command.empty())
    throw InputError("give a command, as in `muster exec " + options.replica + " -- hostname`");
  if (options.terminal && ::isatty(STDIN_FILENO) != 1) throw InputError("--tty needs a terminal on stdin");
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  const Replicas replicas = co_await find_replicas(*jobs, options.replica);
  const Exit exit = co_await run_for_user(context, options, *replicas.front());
  if (exit.kind != Exit::Kind::exited)
    context.console.say("error: " + describe({.reason = "the command " + exit.reason(), .hint = exit.hint()}));
  co_return exit.status;
}

}  // namespace

void add_exec(Command& muster) {
  Command& command = muster.add_command("exec", "Run a command in a replica",
                                        {"muster exec demo/worker-2 -- hostname", "muster exec -it demo -- bash"});
  Options& options = command.runs(exec);
  command.passes_on_status = true;
  command.after_dashes = &options.command;
  command.what_follows_dashes = "the command and its flags";
  command.add("replica", options.replica, "SESSION, SESSION/ROLE or SESSION/REPLICA; the first replica that fits")
      .required();
  command.add("command", options.command, "The command, after --");
  command.add("-i,--stdin", options.input, "Pass on stdin");
  command.add("-t,--tty", options.terminal, "Give it a terminal");
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
