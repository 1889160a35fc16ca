#include "backend/kubernetes/entrypoint.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kube/diagnosis.hpp"
#include "kube/pod_logs.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr const char* idle_script = "trap 'exit 0' TERM INT; while :; do sleep 86400 & wait; done";
constexpr const char* gate_script = "mkfifo /muster/.gate 2>/dev/null; read -r go </muster/.gate; rm /muster/.gate\n";

// $0 is the program. A shell drops variables whose names it could not use, so `env` may stand before it in "$@".
constexpr const char* start_script = R"sh(echo $$ >/muster/.pid
{gate}command -v "$0" >/dev/null || {{ printf %s "{not_found}$0" >/dev/termination-log; exit 127; }}
exec "$@")sh";

// The kernel adds the bytes that a reaped child wrote to its parent's count. A little output needs no lingering.
constexpr const char* linger_script = R"sh(trap : TERM
exec 4>&2 2>/dev/null
(exec sh -c "$0" "$@" 2>&4 4>&-)
status=$?
while read -r key bytes && [ "$key" != wchar: ]; do :; done </proc/$$/io
[ "${{bytes:-4096}}" -lt 4096 ] || sh -c 'echo $$ >/muster/.linger; printf "$0"; printf "$0" >&4; exec sleep 10' '\036{token}end\n'
exit $status)sh";

bool is_shell_name(const std::string& name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return std::all_of(name.begin(), name.end(), fits) && std::isdigit(static_cast<unsigned char>(name.at(0))) == 0;
}

}  // namespace

Entrypoint entrypoint_of(const RoleSpec& role, const Command& command, bool linger) {
  if (command.argv.empty()) return {role.main.args ? command.argv : idle_command()};
  // Kubernetes always sends TERM, and only to the container's first process.
  const bool hooked = linger || role.stop.signal != SIGTERM;
  if (!hooked && role.files.empty()) return {command.argv};

  Entrypoint entrypoint{{"sh", "-c"}};
  std::vector<std::string>& argv = entrypoint.argv;
  if (linger) argv.push_back(fmt::format(linger_script, fmt::arg("token", kube::log_report_token)));
  argv.push_back(fmt::format(start_script, fmt::arg("gate", role.files.empty() ? "" : gate_script),
                             fmt::arg("not_found", kube::not_found_message)));
  argv.push_back(command.argv.front());
  for (const auto& [name, value] : command.env) {
    if (!is_shell_name(name)) argv.insert(argv.end(), {"env", (name + "=").append(value)});
  }
  argv.insert(argv.end(), command.argv.begin(), command.argv.end());
  if (hooked) {
    entrypoint.stop_script = fmt::format(
        "exec 2>/dev/null; read -r p </muster/.pid; kill -{} $p; while kill -0 $p; do sleep 0.05 || sleep 1; done",
        signal_name(role.stop.signal));
  }
  return entrypoint;
}

std::vector<std::string> idle_command() { return {"sh", "-c", idle_script}; }

Command open_gate() { return shell_command("mkfifo /muster/.gate 2>/dev/null; echo >/muster/.gate"); }

Command end_lingering() { return shell_command("read -r p </muster/.linger && kill $p"); }

bool drops_last_output(std::string_view runtime) {
  constexpr std::string_view family = "containerd://1.";
  if (!runtime.starts_with(family)) return false;
  const std::vector<std::string> numbers = split(runtime.substr(family.size()), '.');
  if (numbers.size() < 2) return false;
  const auto patch = parse_integer(numbers[1].substr(0, numbers[1].find_first_not_of("0123456789")));
  return (numbers[0] == "6" && patch < 22) || (numbers[0] == "7" && patch < 3);
}

}  // namespace muster
