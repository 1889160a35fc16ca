// The agent: muster's process in each replica. docs/agent.md says what it does, and how it gets there.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "agent/program/modes.hpp"
#include "agent/program/pipe.hpp"
#include "agent/program/server.hpp"

namespace muster::agent {
namespace {

constexpr const char* usage =
    "muster starts this program itself, in one of these ways:\n"
    "  run --socket=PATH [--port=N --key=HEX --identity=TEXT --lease=SECONDS] [-- COMMAND...]\n"
    "  connect SOCKET\n"
    "  start SOCKET\n"
    "  serve | guard | rsh HOST COMMAND... | ssh HOST COMMAND... | rank SOCKET... | revive OPTION... [-- COMMAND...]";

Settings read_settings(const std::string& path, const Arguments& arguments) {
  Settings settings{.path = path};
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const std::string name = word->substr(0, word->find('='));
    const std::string value = word->substr(std::min(name.size() + 1, word->size()));
    if (name == "--") {
      settings.argv.assign(word + 1, arguments.end());
      break;
    }
    if (name == "--socket") settings.socket = value;
    if (name == "--port") settings.port = static_cast<int>(std::strtol(value.c_str(), nullptr, 10));
    if (name == "--key") settings.key = value;
    if (name == "--identity") settings.identity = value;
    if (name == "--lease") settings.lease = std::chrono::seconds(std::strtol(value.c_str(), nullptr, 10));
  }
  if (settings.socket.empty()) throw Error(usage);
  return settings;
}

/// Guards set these back for their programs. With SIGCHLD ignored, the kernel reaps whatever orphans come to an agent
/// that is its container's first process.
void ignore_stray_signals() {
  for (const int number : {SIGPIPE, SIGCHLD, SIGHUP, SIGUSR1, SIGUSR2}) std::signal(number, SIG_IGN);
}

int run_server(Settings settings) {
  ignore_stray_signals();
  Loop loop;
  Server server(std::move(settings));
  return loop.run(server.run());
}

int serve_stdio(const std::string& path) {
  ignore_stray_signals();
  Loop loop;
  Server server({.path = path});
  StandardStream stream;
  loop.run(server.serve_one(stream));
  return 0;
}

/// Leaves an agent behind in this container, unless there is one already. The lock is held for as long as that lives.
void start_beside(const std::string& path, const std::string& socket) {
  const Fd lock = open_file(socket + ".lock", O_RDWR | O_CREAT);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 || ::fork() != 0) return;
  ::setsid();
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ::dup2(open_file("/dev/null", O_RDWR).get(), number);
  ::_exit(run_server({.path = path, .socket = socket}));
}

int run_mode(const std::string& path, const std::string& mode, Arguments arguments) {
  if (mode == "guard") return be_guard();
  if (mode == "run") return run_server(read_settings(path, arguments));
  if (mode == "serve") return serve_stdio(path);
  if (mode == "rsh") return be_remote_shell(std::move(arguments));
  if (mode == "ssh") return be_ssh(std::move(arguments));
  if (mode == "rank") return be_rank(arguments);
  if (mode == "revive") return be_reviver(std::move(arguments));
  if ((mode != "connect" && mode != "start") || arguments.size() != 1) throw Error(usage);
  if (mode == "start") start_beside(path, arguments[0]);
  return be_bridge(await_socket(arguments[0], 5));
}

}  // namespace
}  // namespace muster::agent

int main(int count, char** words) {
  int status = 125;
  try {
    if (count < 2) throw muster::Error(muster::agent::usage);
    status = muster::agent::run_mode(words[0], words[1], {words + 2, words + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "muster's agent: %s\n", error.what());
  }
  // Helper threads may still be blocked in a read.
  ::_exit(status);
}
