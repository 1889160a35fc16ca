// exec, cp and forward.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <filesystem>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "runtime/socket.hpp"
#include "session/transfer.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

/// Reads `SESSION[/REPLICA]`.
Task<Replicas> find_replicas(Jobs& jobs, const std::string& text) {
  const std::size_t slash = text.find('/');
  return jobs.replicas(session_name(text.substr(0, slash)), slash == std::string::npos ? "" : text.substr(slash + 1));
}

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

  /// The size now, the first time; later, when it has changed.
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
Exit become(Command command, bool keep_input) {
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

Task<Exit> run_for_user(Context& context, ReplicaAccess& replica) {
  const Arguments& arguments = context.arguments;
  if (std::optional<Command> stand_in = replica.stand_in(arguments.operands, arguments.input, arguments.terminal)) {
    co_await context.console.flush();
    co_return become(std::move(*stand_in), arguments.input || arguments.terminal);
  }
  ProcessIo io{.output = [&](Stream stream, std::string_view bytes) {
    stream == Stream::err ? context.console.print_error(bytes) : context.console.print(bytes);
    return context.console.room();
  }};
  if (!arguments.input && !arguments.terminal) {
    // Through the shell script, so that the command ends with muster.
    const Exit exit = co_await replica.run({.argv = arguments.operands}, io);
    if (exit.kind != Exit::Kind::unavailable || exit.status != 127 || arguments.session.exec_via_kubectl)
      co_return exit;
  }
  Worker reader;
  if (arguments.input || arguments.terminal) io.input = [&] { return reader.run(read_some_input); };
  if (!arguments.terminal) co_return co_await replica.run_bare(arguments.operands, io, {});
  RawTerminal terminal;
  const Exit exit = co_await replica.run_bare(arguments.operands, io, [&] { return terminal.next_size(); });
  co_await context.console.flush();
  co_return exit;
}

/// Splits `SESSION[/REPLICA]:PATH`. A path that starts with . or / is local whatever it holds.
std::optional<std::pair<std::string, std::string>> split_remote(const std::string& text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string::npos || text.starts_with('/') || text.starts_with('.')) return std::nullopt;
  return std::pair(text.substr(0, colon), colon + 1 == text.size() ? "." : text.substr(colon + 1));
}

Task<> copy_in(Replicas replicas, std::string local, std::string remote) {
  const Package package = co_await run_blocking([local] { return pack(local); });
  Semaphore uploads(transfers_at_once);
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const std::unique_ptr<ReplicaAccess>& replica : replicas) {
      scope.spawn([&]() -> Task<> {
        const Semaphore::Permit permit = co_await uploads.acquire();
        try {
          co_await upload(*replica, package, remote, last_step(local));
        } catch (const Error& error) {
          throw Error(replica->name + ": " + error.what());
        }
      });
    }
    co_return;
  });
}

Task<> relay(ByteStream& near, ByteStream& far) {
  std::size_t received = 0;
  const auto pour = [](ByteStream& from, ByteStream& to, std::size_t& count) -> Task<> {
    for (auto bytes = co_await from.read(); !bytes.empty(); bytes = co_await from.read()) {
      ++count;
      co_await to.write(bytes);
    }
  };
  // A forwarded port cannot be half closed, so a client that has finished sending is served until the far side is
  // quiet.
  const auto send = [&]() -> Task<> {
    std::size_t sent = 0;
    co_await pour(near, far, sent);
    for (std::size_t seen = received + 1; std::exchange(seen, received) != received;) co_await sleep_for(10s);
  };
  co_await race(pour(far, near, received), send());
}

/// The replica is looked up for each connection, so a replaced one is found.
Task<> forward_connection(Context& context, Jobs& jobs, Fd socket, std::string port) {
  try {
    AsyncFd near(std::move(socket));
    const Replicas replicas = co_await find_replicas(jobs, context.arguments.subject);
    co_await relay(near, *co_await replicas.front()->connect(port));
  } catch (const Error& error) {
    context.console.say(fmt::format("a connection to port {} failed: {}", port, error.what()));
  }
}

int local_port(const std::string& text) {
  const auto number = parse_integer(text);
  if (!number || *number < 0 || *number > 65535) throw InputError("\"" + text + "\" is not a port number");
  return static_cast<int>(*number);
}

}  // namespace

Task<int> exec(Context& context) {
  const Arguments& arguments = context.arguments;
  if (arguments.operands.empty())
    throw InputError("give a command, as in `muster exec " + arguments.subject + " -- hostname`");
  if (arguments.terminal && ::isatty(STDIN_FILENO) != 1) throw InputError("--tty needs a terminal on stdin");
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  const Replicas replicas = co_await find_replicas(*jobs, arguments.subject);
  const Exit exit = co_await run_for_user(context, *replicas.front());
  if (exit.kind != Exit::Kind::exited)
    context.console.say("error: " + describe({.reason = "the command " + exit.reason, .hint = exit.hint}));
  co_return exit.status;
}

Task<int> copy(Context& context) {
  const std::vector<std::string>& paths = context.arguments.operands;
  const auto from = split_remote(paths.at(0));
  const auto to = split_remote(paths.at(1));
  if (from.has_value() == to.has_value())
    throw InputError("exactly one of the two paths must be SESSION[/REPLICA]:PATH");
  if (std::error_code absent; to && !std::filesystem::exists(paths[0], absent))
    throw InputError(paths[0] + " does not exist");
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  if (to) co_await copy_in(co_await find_replicas(*jobs, to->first), paths[0], to->second);
  if (!from) co_return 0;
  const Replicas replicas = co_await find_replicas(*jobs, from->first);
  std::error_code absent;
  const bool into_folder = paths[1].ends_with('/') || std::filesystem::is_directory(paths[1], absent);
  const std::string local = into_folder ? paths[1] + "/" + last_step(from->second) : paths[1];
  for (const std::string& entry : co_await download(*replicas.front(), from->second, local)) {
    context.console.say("left out " + entry + ", a device or a link that leads outside");
  }
  co_return 0;
}

Task<int> forward(Context& context) {
  const Arguments& arguments = context.arguments;
  if (!is_ip_address(arguments.address))
    throw InputError("--address takes an IP address, not \"" + arguments.address + "\"");
  const std::unique_ptr<Jobs> jobs = co_await context.open_jobs();
  const Replicas first = co_await find_replicas(*jobs, arguments.subject);
  std::vector<std::pair<Listener, std::string>> listeners;
  for (const std::string& text : arguments.operands) {
    const std::size_t colon = text.find(':');
    const std::string port = text.substr(colon + 1);
    const std::string local = colon != std::string::npos ? text.substr(0, colon) : (parse_integer(port) ? port : "");
    std::ignore = first.front()->port_number(port);
    listeners.emplace_back(Listener::tcp(arguments.address, local.empty() ? 0 : local_port(local)), port);
  }
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (auto& entry : listeners) {
      context.console.print(fmt::format("Forwarding from {} -> {}\n",
                                        join_host_port(arguments.address, entry.first.port()), entry.second));
      scope.spawn([&]() -> Task<> {
        while (true) scope.spawn(forward_connection(context, *jobs, co_await entry.first.accept(), entry.second));
      });
    }
    co_return;
  });
  co_return 0;
}

}  // namespace muster::cli
