#include "session/members/mpi.hpp"

#include <fmt/core.h>

#include "agent/protocol/handshake.hpp"
#include "logs/lines.hpp"
#include "runtime/text.hpp"
#include "session/members/remote_shell.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

enum class Flavour : std::uint8_t { open_mpi_4, open_mpi_5, mpich };

Flavour flavour_of(std::string_view version) {
  if (contains(version, "HYDRA")) return Flavour::mpich;
  constexpr std::string_view name = "(Open MPI) ";
  const std::size_t at = version.find(name);
  const std::string_view number = at == std::string_view::npos ? "" : version.substr(at + name.size());
  return parse_integer(number.substr(0, number.find('.'))).value_or(0) >= 5 ? Flavour::open_mpi_5 : Flavour::open_mpi_4;
}

const Environment allow_root{{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}};

/// Version 5 leaves the launch to PRRTE, which has names of its own.
Environment open_mpi_settings(Flavour flavour, const std::string& remote_shell, bool one_machine) {
  const bool is_new = flavour == Flavour::open_mpi_5;
  const std::string launcher = is_new ? "PRTE_MCA_plm_ssh_" : "OMPI_MCA_plm_rsh_";
  Environment env = allow_root;
  env[launcher + "agent"] = remote_shell;
  env[launcher + "no_tree_spawn"] = "1";
  env[launcher + "num_concurrent"] = "10000";  // With attached daemons it refuses to start more than this.
  // Replicas on one machine would all bind to its first cores.
  env[is_new ? "PRTE_MCA_hwloc_default_binding_policy" : "OMPI_MCA_hwloc_base_binding_policy"] = "none";
  // A single copy between ranks needs ptrace rights, which containers lack.
  if (is_new) {
    env["OMPI_MCA_smsc"] = "^cma";
    return env;
  }
  env["OMPI_MCA_btl_vader_single_copy_mechanism"] = "none";
  env["OMPI_MCA_orte_leave_session_attached"] = "1";  // Daemons stay in the foreground, and their errors are seen.
  env["OMPI_MCA_routed"] = "direct";
  if (!one_machine) env["OMPI_MCA_plm"] = "rsh";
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
  // mpirun forwards output in blocks, which tears one rank's lines with another's. So it starts the agent's executable
  // in each rank's place. That gets pipes of its own from the resident agent, and the rank's command too, which is thus
  // out of reach of mpirun's option parser.
  Task<> conduct(Scope& scope) {
    for (const MpiHost& host : job_.hosts) {
      for (int slot = 0; slot < job_.options.slots; ++slot) {
        rank_sockets_.push_back(fmt::format("{}/.mpi-{}-{}", host.workspace, token_, rank_sockets_.size()));
        scope.spawn(read_rank(host, rank_sockets_.size() - 1));
      }
    }
    co_await run_until(launch(scope), interrupted_.wait());
    // Daemons leave by themselves when mpirun does. Stopping one sweeps its ranks, which ends their output.
    co_await run_until(changed_.until([this] { return daemons_ == 0; }), grace_period(2s));
    daemons_done_.set();
  }

  void fail(Exit exit, const std::string& subject) {
    exit.cause = {.code = Code::mpi_failed, .subject = subject, .because = {exit.cause}};
    if (!exit_) exit_ = std::move(exit);
    interrupted_.set();
  }

  /// A successor finds each of the job's programs by its name.
  [[nodiscard]] Command named(Command command, const std::string& part) const {
    command.name = job_.hosts.front().command.name + part;
    command.is_only_adopted = command.is_only_adopted || job_.hosts.front().command.is_only_adopted;
    return command;
  }

  Task<> read_rank(const MpiHost& host, std::size_t rank) {
    const auto listening = [this] {
      ++prepared_;
      changed_.notify();
    };
    const std::optional<Exit> exit =
        co_await run_until(host.agent->run_rank(rank_sockets_[rank], named(host.command, fmt::format("/rank-{}", rank)),
                                                job_.new_output(false), listening),
                           daemons_done_.wait());
    if (!exit || exit->ok() || exit->kind == Exit::Kind::again) co_return;
    if (exit_ && exit_->ok()) exit_.reset();  // Output was lost, so this is no success.
    fail(*exit, "the reader of a rank's output on " + host.address);
  }

  Task<> launch(Scope& scope) {
    const Captured version =
        co_await capture(*job_.head.launcher, {.argv = {job_.options.mpirun, "--version"}, .env = allow_root});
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
    co_await changed_.until([this] { return prepared_ == rank_sockets_.size(); });
    const Flavour flavour = flavour_of(version.out);
    if (flavour != Flavour::mpich && !job_.one_machine) {
      co_await job_.head.agent->reached();
      scope.spawn(race(answer_calls(job_.head.agent, call_socket(), std::bind_front(&MpiRun::answer, this)),
                       daemons_done_.wait()));
    }
    // The lines that ask for MPICH's proxies may have been read by the predecessor.
    for (std::size_t number = 0; flavour == Flavour::mpich && job_.is_adopted && number < job_.hosts.size(); ++number)
      spawn_proxy(scope, number, {.argv = {"hydra_pmi_proxy"}, .is_only_adopted = true});
    ProcessIo io = job_.new_output(true);
    const OutputHandler output = io.output;
    LineSplitter requests;
    const auto sift = [&](Origin from, std::string_view bytes) -> Task<> {
      if (from.stream != Stream::out || flavour != Flavour::mpich) co_return co_await output(from, bytes);
      std::string rest;
      for_each_line(requests.feed(bytes), [&](std::string_view line) {
        if (!start_proxy(scope, line)) (rest += line) += '\n';
      });
      from.end -= std::min(from.end, std::ssize(requests.held()));
      co_await output(from, rest);
    };
    io.output = sift;
    io.started = job_.started;
    Exit exit = co_await job_.head.launcher->run(named(mpirun(flavour), ""), std::move(io));
    if (!exit_) exit_ = std::move(exit);
  }

  [[nodiscard]] std::string call_socket() const { return fmt::format("{}/.mpi-{}", job_.head.workspace, token_); }

  [[nodiscard]] Command mpirun(Flavour flavour) const {
    const MpiHost& first = job_.hosts.front();
    Command command{.argv = {job_.options.mpirun, "-np", std::to_string(rank_sockets_.size())},
                    .env = first.command.env,
                    .stop = first.command.stop};
    const auto add = [&](const std::vector<std::string>& words) {
      command.argv.insert(command.argv.end(), words.begin(), words.end());
    };
    std::vector<std::string> hosts;
    hosts.reserve(job_.hosts.size());
    for (const MpiHost& host : job_.hosts) hosts.push_back(fmt::format("{}:{}", host.as_named(), job_.options.slots));
    if (flavour != Flavour::mpich) {
      // Open MPI passes this on to the daemons, which insist on finding its first word.
      const std::string remote_shell = fmt::format("env {} rsh --mpi", job_.head.agent->welcome().path);
      command.env.merge(open_mpi_settings(flavour, remote_shell, job_.one_machine));
      command.env["MUSTER_RSH_SOCKET"] = call_socket();
      // Ranks that are killed would leave their segments in /dev/shm. A pod's goes with it.
      const char* segments =
          flavour == Flavour::open_mpi_5 ? "OMPI_MCA_btl_sm_backing_directory" : "OMPI_MCA_btl_vader_backing_directory";
      if (job_.one_machine) command.env.emplace(segments, first.workspace);
      add({"--oversubscribe", "--map-by", "slot"});
      if (!job_.one_machine) add({"--host", join(hosts, ",")});
      if (!job_.one_machine && flavour == Flavour::open_mpi_5) add({"--leave-session-attached"});
    } else if (!job_.one_machine) {
      add({"-hosts", join(hosts, ","), "-localhost", job_.head.address, "-launcher", "manual", "-genvnone"});
    }
    add({"-wdir", "/"});
    add(job_.options.args);
    add({first.agent->welcome().path, "rank"});
    add(rank_sockets_);
    return command;
  }

  /// Answers Open MPI's call for a daemon.
  Task<int> answer(std::string name, Command command, ProcessIo caller) {
    for (const MpiHost& host : job_.hosts) {
      if (host.as_named() == name) co_return co_await run_daemon(host, std::move(command), std::move(caller.input));
    }
    co_await job_.new_output(true).output(Stream::err, fmt::format("rsh: {} is not among this task's hosts\n", name));
    co_return status_unreachable;
  }

  /// MPICH's manual launcher prints a shell command for each host, which ends in the host's number.
  bool start_proxy(Scope& scope, std::string_view line) {
    for (std::size_t number = 0; number < job_.hosts.size() && line.starts_with("HYDRA_LAUNCH: "); ++number) {
      if (!trim(line).ends_with(fmt::format(" {}", number))) continue;
      spawn_proxy(scope, number, shell_command(line.substr(line.find(' '))));
      return true;
    }
    return line == "HYDRA_LAUNCH_END";
  }

  void spawn_proxy(Scope& scope, std::size_t number, Command command) {
    command.name = fmt::format("/proxy-{}", number);
    scope.spawn([this, number, command]() -> Task<> {
      co_await run_until(run_daemon(job_.hosts[number], command, {}), daemons_done_.wait());
    });
  }

  Task<int> run_daemon(const MpiHost& host, Command command, std::function<Task<std::string>()> input) {
    command.env = host.command.env;
    command.stop.grace = 2s;
    ++daemons_;
    ProcessIo io = job_.new_output(true);
    io.input = std::move(input);
    const Exit exit = co_await host.launcher->run(named(command, command.name), std::move(io));
    --daemons_;
    changed_.notify();
    if (exit.kind == Exit::Kind::again) co_return exit.status;
    // mpirun reports a daemon that it has heard from, and may wait for ever for one that it has not.
    if (!exit.ok() && (exit.kind != Exit::Kind::exited || !co_await with_timeout(3s, daemons_done_.wait())))
      fail(exit, "the MPI daemon on " + host.address);
    co_return exit.status;
  }

  MpiJob job_;
  /// It makes the names of the job's sockets, which must be short, and the same for a successor.
  std::string token_ = agent::digest_of(job_.hosts.front().command.name).substr(0, 8);
  std::vector<std::string> rank_sockets_;
  std::size_t prepared_ = 0;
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
