#include "session/members/mpi.hpp"

#include <fmt/core.h>

#include <deque>

#include "logs/lines.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

// mpirun forwards output in blocks, which tears one rank's lines with another's. So each rank writes to FIFOs of its
// own instead, which this script reads. It also holds the rank's command, out of reach of mpirun's option parser.
// It prints a dot when it is set up, and the rank prints one when it has connected.
constexpr std::string_view reader_script = R"sh(trap 'rm -rf "$1"' EXIT
trap 'exit 1' TERM
mkdir -m 700 "$1" && mkfifo "$1/out" "$1/err" && printf %s "$2" >"$1/run" || exit
pwd >"$1/folder"
printf .
exec 3>&2 2>/dev/null
cat "$1/err" >&3 &
cat "$1/out"
wait
)sh";

// Arguments: every rank's folder.
constexpr std::string_view rank_script =
    R"sh(shift "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"; exec 2>"$1/err" >"$1/out"; printf .; )sh"
    R"sh(IFS= read -r folder <"$1/folder"; cd "$folder" && . "$1/run")sh";

std::string shell_word(std::string_view word) { return "'" + replace_all(word, "'", "'\\''") + "'"; }

/// stdbuf keeps C programs' lines prompt, as they would be on the terminal that mpirun gives them.
std::string rank_command(const Command& command) {
  std::string script =
      "set --; if command -v stdbuf >/dev/null; then set -- stdbuf -oL; fi\n"
      "export ASAN_OPTIONS=\"verify_asan_link_order=0:$ASAN_OPTIONS\"\n"
      "exec env";
  for (const auto& [name, value] : command.env) script += " " + shell_word((name + "=").append(value));
  script += R"( sh -c 'command -v "$0" >/dev/null || { echo "$0: not found" >&2; exit 127; }; exec "$@"' )" +
            shell_word(command.argv.at(0)) + R"( "$@")";
  for (const std::string& word : command.argv) script += " " + shell_word(word);
  return script + "\n";
}

Environment open_mpi_settings(bool one_machine) {
  Environment env{{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}};
  const auto set = [&](const std::string& name, const std::string& value) { env["OMPI_MCA_" + name] = value; };
  set("plm_rsh_agent", "echo");
  set("plm_rsh_no_tree_spawn", "1");
  set("plm_rsh_num_concurrent", "10000");   // With attached daemons it refuses to start more than this.
  set("orte_leave_session_attached", "1");  // Daemons stay in the foreground, tied to their stream.
  set("routed", "direct");
  set("hwloc_base_binding_policy", "none");        // Replicas on one machine would all bind to its first cores.
  set("btl_vader_single_copy_mechanism", "none");  // It needs ptrace rights, which containers lack.
  if (!one_machine) set("plm", "rsh");
  return env;
}

class MpiRun {
 public:
  explicit MpiRun(MpiJob job) : job_(std::move(job)) {}

  Task<Exit> run() {
    const auto stop = [this]() -> Task<> {
      interrupted_.set();
      co_await forever();
    };
    co_await stoppable(with_scope([this](Scope& scope) { return conduct(scope); }), stop());
    co_return exit_.value_or(Exit{});
  }

 private:
  struct Rank {
    std::string folder;
    /// 1 once its reader is set up, 2 once the rank has connected.
    int dots = 0;
    Latch abandoned;
  };

  Task<> conduct(Scope& scope) {
    const std::string token = random_token(8);
    for (const MpiHost& host : job_.hosts) {
      for (int slot = 0; slot < job_.options.slots; ++slot) {
        Rank& rank = ranks_.emplace_back();
        rank.folder = fmt::format("{}/.mpi-{}-{}", host.workspace, token, ranks_.size() - 1);
        scope.spawn(read_rank(host, rank));
      }
    }
    co_await run_until(launch(scope), interrupted_.wait());
    // Daemons leave by themselves when mpirun does. Stopping one sweeps its ranks, which ends their readers.
    co_await run_until(changed_.until([this] { return daemons_ == 0; }), grace_period(2s));
    daemons_done_.set();
    co_await with_timeout(500ms, changed_.until([this] { return connected_ == ranks_.size(); }));
    for (Rank& rank : ranks_) {
      if (rank.dots < 2) rank.abandoned.set();
    }
  }

  void fail(Exit exit, const std::string& subject) {
    exit.cause = {.code = Code::mpi_failed, .subject = subject, .because = {exit.cause}};
    if (!exit_) exit_ = std::move(exit);
    interrupted_.set();
  }

  Task<> read_rank(const MpiHost& host, Rank& rank) {
    const OutputHandler output = job_.new_output(false);
    const auto pass_on = [&](Stream stream, std::string_view bytes) -> Task<> {
      for (; stream == Stream::out && rank.dots < 2 && !bytes.empty(); bytes.remove_prefix(1)) {
        ++(++rank.dots == 1 ? prepared_ : connected_);
        changed_.notify();
      }
      if (!bytes.empty()) co_await output(stream, bytes);
    };
    Command reader = shell_command(reader_script, {rank.folder, rank_command(host.command)});
    reader.workdir = host.command.workdir;
    const std::optional<Exit> exit =
        co_await run_until(host.launcher->run(reader, {.output = pass_on}), rank.abandoned.wait());
    if (!exit || exit->ok()) co_return;
    if (exit_ && exit_->ok()) exit_.reset();  // Output was lost, so this is no success.
    fail(*exit, "the reader of a rank's output on " + host.address);
  }

  Task<> launch(Scope& scope) {
    const Captured version =
        co_await capture(*job_.head, {.argv = {job_.options.mpirun, "--version"}, .env = open_mpi_settings(true)});
    if (!version.exit.ok()) {
      exit_ = version.exit;
      if (version.exit.kind == Exit::Kind::not_run) {
        exit_->cause.hint = "an mpi task needs Open MPI or MPICH wherever it runs";
      } else {
        exit_->cause = {.code = Code::mpi_failed,
                        .subject = "mpirun --version",
                        .message = version.said(),
                        .because = {version.exit.cause}};
      }
      co_return;
    }
    co_await changed_.until([this] { return prepared_ == ranks_.size(); });
    const OutputHandler output = job_.new_output(true);
    LineSplitter requests;
    const auto sift = [&](Stream stream, std::string_view bytes) -> Task<> {
      std::string rest;
      if (stream == Stream::out) {
        for_each_line(requests.feed(bytes), [&](std::string_view line) {
          if (!start_daemon(scope, line)) (rest += line) += '\n';
        });
      }
      co_await output(stream, stream == Stream::out ? rest : bytes);
    };
    Exit exit =
        co_await job_.head->run(mpirun(contains(version.out, "HYDRA")), {.output = sift, .started = job_.started});
    if (!exit_) exit_ = std::move(exit);
  }

  [[nodiscard]] Command mpirun(bool mpich) const {
    const Command& first = job_.hosts.front().command;
    Command command{.argv = {job_.options.mpirun, "-np", std::to_string(ranks_.size())},
                    .env = first.env,
                    .stop = first.stop,
                    .tag = first.tag};
    const auto add = [&](const std::vector<std::string>& words) {
      command.argv.insert(command.argv.end(), words.begin(), words.end());
    };
    std::vector<std::string> hosts;
    hosts.reserve(job_.hosts.size());
    for (const MpiHost& host : job_.hosts) hosts.push_back(fmt::format("{}:{}", host.address, job_.options.slots));
    if (mpich && !job_.one_machine) {
      add({"-hosts", join(hosts, ","), "-localhost", job_.head_address, "-launcher", "manual", "-genvnone"});
    } else if (!mpich) {
      command.env.merge(open_mpi_settings(job_.one_machine));
      // Ranks that are killed would leave their segments in /dev/shm. A pod's goes with it.
      if (job_.one_machine) command.env.emplace("OMPI_MCA_btl_vader_backing_directory", job_.hosts.front().workspace);
      add({"--oversubscribe", "--map-by", "slot"});
      if (!job_.one_machine) add({"--host", join(hosts, ",")});
    }
    add({"-wdir", "/"});
    add(job_.options.args);
    add({"sh", "-c", std::string(rank_script), "rank"});
    for (const Rank& rank : ranks_) command.argv.push_back(rank.folder);
    return command;
  }

  /// A request is a shell command. Open MPI puts the host's address before it, and MPICH the host's number after it.
  bool start_daemon(Scope& scope, std::string_view line) {
    for (std::size_t number = 0; number < job_.hosts.size(); ++number) {
      const MpiHost& host = job_.hosts[number];
      const bool for_mpich = line.starts_with("HYDRA_LAUNCH: ") && trim(line).ends_with(fmt::format(" {}", number));
      if (!for_mpich && !line.starts_with(host.address + " ")) continue;
      ++daemons_;
      scope.spawn(run_daemon(host, std::string(line.substr(line.find(' ')))));
      return true;
    }
    return line == "HYDRA_LAUNCH_END";
  }

  Task<> run_daemon(const MpiHost& host, std::string script) {
    Command command = shell_command(script);
    command.env = host.command.env;
    command.stop.grace = 2s;
    command.tag = host.command.tag + "-daemon";
    const std::optional<Exit> exit =
        co_await run_until(host.launcher->run(command, {.output = job_.new_output(true)}), daemons_done_.wait());
    --daemons_;
    changed_.notify();
    // mpirun reports a daemon that it has heard from, and would wait for ever for one that it has not.
    if (exit && !exit->ok() && (exit->kind != Exit::Kind::exited || !co_await with_timeout(3s, daemons_done_.wait()))) {
      fail(*exit, "the MPI daemon on " + host.address);
    }
  }

  MpiJob job_;
  std::deque<Rank> ranks_;
  std::size_t prepared_ = 0;
  std::size_t connected_ = 0;
  int daemons_ = 0;
  std::optional<Exit> exit_;
  Latch interrupted_;
  Latch daemons_done_;
  Notifier changed_;
};

}  // namespace

Task<Exit> run_mpi(MpiJob job) {
  MpiRun run(std::move(job));
  co_return co_await run.run();
}

}  // namespace muster
