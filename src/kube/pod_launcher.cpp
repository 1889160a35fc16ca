#include "kube/pod_launcher.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "kube/report_filter.hpp"
#include "plan/names.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;

// Arguments: token, tag, mode, grace in tenths of a second, folder, program; then what `env` is to run.
//
// The container runtime makes the script the leader of a process group, and `kill 0` reaches that group. Descendants
// that leave it are found by a marker in their environment. In the mode "tied", each line on stdin is a signal to
// send, and the end of stdin ends everything. In the mode "fed", stdin is the command's.
// The shell's own stderr is silenced, or its "Terminated" would pass for a line of the program's.
constexpr std::string_view script = R"sh(token=$1 tag=$2 mode=$3 grace=$4 folder=$5 program=$6 patience=5
shift 6
exec 4>&2
report() { printf '\036%s%s\n' "$token" "$1" >&4; }
marked() { for f in $(grep -las "MUSTER_RUN=$1" /proc/[0-9]*/environ); do f=${f#/proc/}; echo "${f%/*}"; done; }
sweep() { kill -"$1" $(marked "$2"); }
deaf() { trap '' HUP INT QUIT TERM USR1 USR2 PIPE; }
finish() { deaf; kill -TERM 0; sleep "$1"; sweep KILL "$tag.$token"; kill -KILL 0; }
[ -z "$folder" ] || cd "$folder" || { report folder; exit 0; }
exec 2>/dev/null
[ -z "$tag" ] || sweep KILL "$tag\."
trap 'patience=$grace' HUP INT QUIT TERM USR1 USR2
if [ "$mode" = tied ]; then
  exec 3<&0 </dev/null
  { deaf; while read -r s; do [ "$s" != KILL ] || sweep KILL "$tag.$token"; kill -"$s" 0; done; finish 2; } <&3 >/dev/null 4>&- &
  exec 3<&-
fi
report started
(exec env "MUSTER_RUN=$tag.$token" "$@" 2>&4 4>&-)
status=$?
[ "$status" != 127 ] || command -v "$program" >/dev/null || status=missing
[ "$patience" != 5 ] || sweep TERM "$tag.$token"
while [ -n "$(marked "$tag.$token")" ]; do
  [ "$((patience -= 1))" -gt 0 ] || sweep KILL "$tag.$token"
  [ "$patience" -gt -50 ] || break
  sleep 0.1 || sleep 1
done
report "$status"
deaf
exec </dev/null >/dev/null 4>&-
finish 1 &
)sh";

std::vector<std::string> wrap(const Command& command, const std::string& token, bool fed) {
  const std::string& program = command.argv.at(0);
  std::vector<std::string> argv =
      shell_command(script, {token, command.tag, fed ? "fed" : "tied", std::to_string(command.stop.grace / 100ms + 6),
                             command.workdir, program})
          .argv;
  for (const auto& [name, value] : command.env) argv.push_back((name + "=").append(value));
  // env would take such a program for a variable or an option.
  if (contains(program, "=") || program.starts_with('-')) argv.insert(argv.end(), {"sh", "-c", "exec \"$@\"", "sh"});
  argv.insert(argv.end(), command.argv.begin(), command.argv.end());
  return argv;
}

/// One run of the script.
class Run {
 public:
  Run(Command command, ProcessIo io) : command_(std::move(command)), io_(std::move(io)) {}

  [[nodiscard]] std::vector<std::string> argv() const { return wrap(command_, token_, static_cast<bool>(io_.input)); }

  ProcessIo transport_io() {
    return {.output = [this](Stream stream, std::string_view bytes) { return filter(stream, bytes); },
            .input = io_.input ? io_.input : [this] { return next_signal(); }};
  }

  Task<Exit> attend(Task<Exit> transport) {
    const Exit carried = co_await transport;
    if (const std::string rest = reports_.finish(); !rest.empty()) co_await io_.output(Stream::err, rest);
    co_return interpret(carried);
  }

  Task<> stop() {
    // A fed command gets the end of its input when the connection is dropped.
    if (io_.input || !co_await with_timeout(2s, changed_.until([this] { return reports_.started; }))) co_return;
    send(command_.stop.signal);
    co_await grace_period(command_.stop.grace);
    send(SIGKILL);
    // Wait for the end, but not on a connection that has gone silent.
    while (co_await with_timeout(3s, changed_.wait()) || handling_ > 0) continue;
  }

 private:
  void send(int signal) {
    signals_ += signal_name(signal) + "\n";
    changed_.notify();
  }

  Task<std::string> next_signal() {
    co_await changed_.until([this] { return !signals_.empty(); });
    co_return std::exchange(signals_, {});
  }

  Task<> filter(Stream stream, std::string_view bytes) {
    std::string own;
    if (stream == Stream::err) {
      const bool had_started = reports_.started;
      bytes = own = reports_.feed(bytes);
      if (!had_started && before_start_.size() < 2000) before_start_ += own;
      if (reports_.started && !had_started && io_.started) io_.started();
    }
    ++handling_;
    if (!bytes.empty()) co_await io_.output(stream, bytes);
    --handling_;
    changed_.notify();
  }

  [[nodiscard]] Exit interpret(const Exit& carried) const {
    const bool no_shell = carried.kind == Exit::Kind::not_run || contains(before_start_, "executable file not found");
    if (!reports_.started && no_shell) return {Exit::Kind::unavailable, 127, {Code::no_shell, "the image"}};
    if (carried.kind == Exit::Kind::unknown || carried.kind == Exit::Kind::unavailable) return carried;
    if (!reports_.ending || !carried.ok()) {
      return Exit::outcome_unknown("the exec session " + carried.reason() + " before the command had reported its end");
    }
    if (*reports_.ending == "missing") return Exit::not_run(command_.argv.at(0), ENOENT);
    const std::optional<std::int64_t> status = parse_integer(*reports_.ending);
    if (status) return Exit::exited(static_cast<int>(*status));
    return Exit::without_status(Exit::Kind::unavailable, {Code::bad_workdir, command_.workdir});
  }

  Command command_;
  ProcessIo io_;
  std::string token_ = random_token(12);
  ReportFilter reports_{token_};
  std::string before_start_;
  std::string signals_;
  int handling_ = 0;
  Notifier changed_;
};

}  // namespace

Task<Exit> PodLauncher::run(Command command, ProcessIo io) {
  Run run(std::move(command), std::move(io));
  const auto transport = via_kubectl_ ? exec_over_kubectl : exec_over_websocket;
  co_return co_await stoppable(run.attend(transport(client_, {container_, run.argv()}, run.transport_io())),
                               run.stop());
}

}  // namespace muster::kube
