#include "session/members/remote_shell.hpp"

#include <fmt/core.h>

#include "runtime/text.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

// Prints each request as `CALL HOST COMMAND` and a NUL.
constexpr std::string_view listener_script = R"sh(mkfifo /muster/.rsh 2>/dev/null
exec 3<>/muster/.rsh
while read -r call <&3; do printf '%s ' "$call"; cat "/muster/.rsh-$call"; printf '\0'; done)sh";
constexpr std::string_view answer_script =
    R"sh([ ! -p "/muster/.rsh-$1.status" ] || echo "$2" 1<>"/muster/.rsh-$1.status")sh";
/// ssh exits with this status when it cannot reach a host.
constexpr int status_unreachable = 255;

std::string take_word(std::string& text) {
  std::string word = text.substr(0, text.find(' '));
  text.erase(0, word.size() + 1);
  return word;
}

Replica* find_host(const NamedReplicas& hosts, const std::string& wanted) {
  for (const auto& [name, replica] : hosts) {
    if (wanted == name || wanted.starts_with(name + ".") || wanted == replica->status.host) return replica.get();
  }
  return nullptr;
}

Task<> answer(Replica& caller, const NamedReplicas& hosts, std::string request, OutputHandler output) {
  const std::string call = take_word(request);
  const std::string name = take_word(request);
  int status = status_unreachable;
  if (Replica* host = find_host(hosts, name)) {
    Command command = shell_command(request);
    command.stop.grace = 2s;
    const Exit exit = co_await host->run(command, {.output = output});
    if (exit.kind != Exit::Kind::exited) co_await output(Stream::err, fmt::format("rsh: {} {}\n", name, exit.reason()));
    status = exit.status;
  } else {
    co_await output(Stream::err, fmt::format("rsh: {} is not among this role's hosts\n", name));
  }
  co_await capture(caller, shell_command(answer_script, {call, std::to_string(status)}));
}

}  // namespace

Task<> serve_remote_shell(Replica& caller, NamedReplicas hosts, std::function<OutputHandler()> new_output) {
  co_await with_scope([&](Scope& scope) -> Task<> {
    while (true) {
      std::string heard;
      const auto listen = [&](Stream stream, std::string_view bytes) -> Task<> {
        if (stream == Stream::out) heard += bytes;
        for (std::size_t end = 0; (end = heard.find('\0')) != std::string::npos; heard.erase(0, end + 1)) {
          scope.spawn(answer(caller, hosts, heard.substr(0, end), new_output()));
        }
        co_return;
      };
      const Exit exit = co_await caller.run(shell_command(listener_script), {.output = listen});
      // Most often the caller has just ended, and this is about to be cancelled.
      co_await sleep_for(3s);
      if (exit.kind == Exit::Kind::unavailable) throw Error("its listener " + exit.reason());
    }
  });
}

}  // namespace muster
