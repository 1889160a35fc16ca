#include "kube/agent_exec.hpp"

#include <fmt/core.h>

#include "kube/diagnosis.hpp"
#include "process/agent_files.hpp"

namespace muster::kube {
namespace {

// $0 is the agent's path, or `-` for any. The script names the machine's architecture, is sent a size and that many
// bytes, and says when it is ready. Nothing more is sent before that, since `head` may read too far.
constexpr const char* push_script = R"sh(file=$0
can_run_in() { file=$1/.muster-agent-$$; (: >"$file") 2>/dev/null && chmod 755 "$file" && [ -x "$file" ] && return; rm -f "$file" 2>/dev/null; false; }
receive() {
  uname -m 2>/dev/null || echo x86_64
  read -r size && head -c "$size" >"$1" && [ "$(wc -c <"$1")" -eq "$size" ] && chmod 755 "$1" && return
  rm -f "$1"
  exit 1
}
if [ "$0" = - ]; then
  for folder in "${TMPDIR:-/tmp}" /var/tmp . $(while read -r _ at _ options _; do
    case $at:$options in /proc*|/sys*|/dev:*) ;; *:rw*) echo "$at" ;; esac; done </proc/mounts) ''; do
    [ -n "$folder" ] || { echo nowhere; exit 1; }
    ! can_run_in "$folder" || break
  done
  receive "$file"
  exec 3<"$file"
  rm "$file"
  file=/proc/self/fd/3
elif [ ! -x "$file" ]; then
  receive "$file.$$"
  mv -f "$file.$$" "$file" || exit
fi
echo ready
exec "$file" "$@")sh";

Task<> push(agent::Wire& wire) {
  const std::string said = co_await wire.read_line();
  if (said == "ready") co_return;
  if (said == "nowhere")
    throw CausedError({.code = Code::no_agent, .message = "its container has no folder to write a program to"});
  const std::string_view file = packed_agent(architecture_named(said));
  if (file.empty())
    throw CausedError({.code = Code::no_agent, .message = "this build of muster has none for " + printable(said)});
  co_await wire.write_bytes(fmt::format("{}\n", file.size()));
  co_await wire.write_bytes(file);
  if (co_await wire.read_line() != "ready") throw Error("the shell that takes the agent in has said something else");
}

Exit interpret(const Captured& process, bool pushes) {
  const Exit& exit = process.exit;
  if (exit.cause.code == Code::exec_refused || exit.kind == Exit::Kind::unavailable) return exit;
  // kubectl, and some runtimes, say these things only on stderr.
  const std::string said = lower_case(exit.cause.message + process.err);
  const auto mentions = [&](std::string_view phrase) { return contains(said, phrase); };
  if (mentions("forbidden"))
    return Exit::without_status(Exit::Kind::unavailable, {.code = Code::exec_refused, .message = process.said()});
  const bool is_missing = exit.kind == Exit::Kind::not_run || says_program_is_missing(said);
  if (pushes && is_missing) return {Exit::Kind::unavailable, 127, {Code::no_shell, "the image"}};
  if (is_missing || mentions("exec format error") || mentions("permission denied") || exit.status == 126) {
    return {pushes ? Exit::Kind::unavailable : Exit::Kind::not_run,
            status_muster_failed,
            {.code = Code::no_agent, .message = process.said().empty() ? exit.cause.message : process.said()}};
  }
  return loss_of(process);
}

}  // namespace

Task<Exit> exec_agent(Client& client, AgentExec exec, Talk talk) {
  std::vector<std::string> argv{exec.path.empty() ? "-" : exec.path};
  if (exec.pushes) argv.insert(argv.begin(), {"sh", "-c", push_script});
  argv.insert(argv.end(), exec.arguments.begin(), exec.arguments.end());
  const auto transport = [&](ProcessIo io) {
    return (exec.via_kubectl ? exec_over_kubectl : exec_over_websocket)(
        client, {.container = exec.container, .argv = argv, .prefers_v4 = true}, std::move(io));
  };
  const auto push_and_talk = [&](agent::Wire& wire) -> Task<> {
    if (exec.pushes) co_await push(wire);
    co_await talk(wire);
  };
  try {
    co_return interpret((co_await converse(transport, push_and_talk)).value_or(Captured{}), exec.pushes);
  } catch (const CausedError& error) {
    co_return Exit::without_status(Exit::Kind::unavailable, error.cause);
  }
}

}  // namespace muster::kube
