#include "agent/program/runs.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "agent/program/modes.hpp"
#include "agent/program/pipe.hpp"
#include "agent/program/sockets.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

/// A program whose client has gone gets no longer than this to stop.
constexpr Duration orphan_grace = 2s;
/// The kubelet kills the whole container when the grace period ends. The agent acts this much sooner, so that it can
/// still send the last lines.
constexpr Duration kubelet_margin = 300ms;
/// After a small message, the next lines are left to gather, since each frame costs the API server alike.
constexpr std::size_t worthwhile_message = 16 << 10;
constexpr Duration gathering_time = 10ms;

/// Puts the container's variables in the place of each `\0(NAME)`, as the kubelet does with `$(NAME)`.
std::string expanded(std::string text) {
  for (std::size_t start = 0; (start = text.find('\0', start)) != std::string::npos;) {
    const std::size_t end = std::min(text.find(')', start), text.size());
    text.replace(start, end + 1 - start, environment_value(text.substr(start + 2, end - start - 2)));
  }
  return text;
}

/// How many processes of this container the kernel has killed for lack of memory, under either version of cgroups.
long out_of_memory_kills() {
  for (const char* path : {"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"}) {
    const Fd file(::open(path, O_RDONLY | O_CLOEXEC));
    const std::string text = file ? read_up_to(file.get(), 4096) : "";
    constexpr std::string_view key = "oom_kill ";
    if (const std::size_t at = text.find(key); at != std::string::npos)
      return std::strtol(&text[at + key.size()], nullptr, 10);
  }
  return 0;
}

std::string working_folder() {
  const std::unique_ptr<char, void (*)(void*)> path(::getcwd(nullptr, 0), std::free);
  return path ? path.get() : "";
}

int status_of(const Ending& ending) {
  if (ending.how == Ending::How::exited) return ending.value;
  if (ending.how == Ending::How::killed) return 128 + ending.value;
  if (ending.how != Ending::How::not_run) return 125;
  return ending.value == ENOENT || ending.value == ENOTDIR ? 127 : 126;
}

}  // namespace

Runs::Run::Run(Runs& owner, Channel& client, bool is_kept)
    : runs(owner), channel(client), for_coordinator(is_kept), spool(is_kept ? owner.settings_.folder() : "", {}) {
  runs.all_.insert(this);
}

Runs::Run::~Run() {
  runs.all_.erase(this);
  runs.changed_.notify();
}

Task<> Runs::Run::until_urged(Urge urge) {
  const auto closed = [](Channel& own, Duration delay) -> Task<> {
    co_await own.until_closed();
    co_await sleep_for(delay);
  };
  return race(race(channel.until_urged(urge), interrupted.until([this, urge] { return interruption >= urge; })),
              closed(channel, urge == Urge::kill ? orphan_grace : 0s));
}

Task<> Runs::Run::forward() {
  try {
    co_await race(started.wait(), over.wait());
    if (started.is_set()) co_await channel.send(Kind::started);
    for (std::string batch; !(batch = co_await spool.take()).empty();) {
      const bool is_small = batch.size() < worthwhile_message;
      co_await channel.send(Kind::output, std::move(batch));
      if (is_small) co_await with_timeout(gathering_time, over.wait());
    }
  } catch (const Error&) {
    // It is not thrown yet, so that the program still gets to stop in good order.
    failure = std::current_exception();
    spool.abandon();
  }
}

Task<> Runs::Run::report(Task<Ending> work) {
  Ending ending;
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope.spawn(forward());
    ending = co_await work;
    spool.finish();
    over.set();
  });
  if (failure) std::rethrow_exception(failure);
  co_await channel.send(Kind::ended, encode(ending));
}

Task<Ending> Runs::execute(Run& run, Program program, ChildIo io) {
  program.env.insert(late_env_.begin(), late_env_.end());
  io.started = [&] { run.started.set(); };
  if (!io.output) io.output = [&](Stream stream, std::string_view bytes) { return run.spool.add(stream, bytes); };
  if (program.has_input) {
    io.input = [&]() -> Task<std::string> {
      try {
        co_return (co_await run.channel.receive()).body;
      } catch (const Error&) {
        co_return "";
      }
    };
  }
  const Duration grace = program.grace_ms * 1ms;
  Child child(std::move(program), std::move(io), fork_guard);
  bool was_interrupted = false;
  const auto stop_is_due = [&]() -> Task<> {
    co_await run.until_urged(Urge::stop);
    was_interrupted = run.interruption != Urge::none && !child.has_ended();
  };
  const auto kubelet_is_near = [&]() -> Task<> {
    co_await run.interrupted.until([&] { return run.interruption != Urge::none; });
    co_await sleep_for(std::max(grace - kubelet_margin, grace / 2));
  };
  const auto kill_when_due = [&]() -> Task<> {
    co_await race(run.until_urged(Urge::kill), kubelet_is_near());
    child.kill();
  };
  co_await alongside(race(child.run(), stop_is_due()), kill_when_due());
  Ending ending = child.ending();
  ending.interrupted = was_interrupted;
  co_return ending;
}

Task<> Runs::run(Channel& channel, Program program, bool for_coordinator) {
  Run run(*this, channel, for_coordinator);
  co_await run.report(execute(run, std::move(program), {}));
}

Task<> Runs::mirror(Stream stream, std::string_view bytes) {
  try {
    if (!mirrors_.contains(stream))
      mirrors_.emplace(stream, Fd(::fcntl(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 3)));
    co_await write_to_pipe(mirrors_.at(stream), bytes);
  } catch (const std::runtime_error&) {
    co_return;  // The node has stopped keeping a log, which is no reason to stop the program.
  }
}

Task<> Runs::until_mirrored() {
  for (auto& [stream, pipe] : mirrors_) {
    for (int unread = 0; ::ioctl(pipe.get(), FIONREAD, &unread) == 0 && unread > 0;) co_await sleep_for(1ms);
  }
}

Task<Ending> Runs::execute_role(Run& run, Program program) {
  Ending ending{Ending::How::exited};
  if (program.argv.empty()) {
    run.started.set();
    co_await run.until_urged(Urge::stop);
    ending.interrupted = run.interruption != Urge::none;
  } else {
    const auto output = [&](Stream stream, std::string_view bytes) -> Task<> {
      co_await run.spool.add(stream, bytes);
      co_await mirror(stream, bytes);
    };
    const long kills_before = out_of_memory_kills();
    ending = co_await execute(run, std::move(program),
                              {.output = output, .inherit_input = true, .signals_only_program = true});
    ending.out_of_memory = out_of_memory_kills() > kills_before;
  }
  role_status_ = status_of(ending);
  role_ended_.set();
  interrupt(ending.interrupted ? Urge::stop : Urge::kill);
  co_return ending;
}

Task<> Runs::run_role(Channel& channel, Program changes) {
  if (has_role()) throw Error("the role's program has been started before");
  role_grace_ = changes.grace_ms * 1ms;
  for (std::string& word : changes.argv) word = expanded(std::move(word));
  if (changes.argv.empty()) changes.argv = settings_.argv;
  for (auto& [name, value] : std::exchange(changes.env, {})) late_env_[name] = expanded(std::move(value));
  Run run(*this, channel, true);
  co_await run.report(execute_role(run, std::move(changes)));
}

Task<Ending> Runs::read_rank(Run& run, Rank rank) {
  std::optional<AsyncFd> out;
  std::optional<AsyncFd> err;
  {
    OwnSocket socket(rank.socket);
    co_await run.channel.send(Kind::done);
    AsyncFd process(co_await socket.accept());
    hand_over(process.get(), "!", {open_output(out), open_output(err)});
    rank.program.env.insert(late_env_.begin(), late_env_.end());
    // mpirun has moved the rank to another folder.
    if (!rank.program.workdir.starts_with('/')) rank.program.workdir.insert(0, working_folder() + "/");
    co_await process.write(encode(rank.program));
  }
  run.started.set();
  const auto pump = [&](AsyncFd& pipe, Stream stream) -> Task<> {
    for (std::string_view bytes; !(bytes = co_await pipe.read()).empty();) co_await run.spool.add(stream, bytes);
  };
  co_await with_scope([&](Scope& scope) {
    scope.spawn(pump(*err, Stream::err));
    return pump(*out, Stream::out);
  });
  co_return Ending{Ending::How::exited};
}

Task<> Runs::run_rank(Channel& channel, Rank rank) {
  Run run(*this, channel, true);
  // Once the rank has come, it is for mpirun or its daemon to end it. Its last lines are waited for.
  const auto give_up = [&]() -> Task<> {
    co_await run.until_urged(Urge::stop);
    if (!run.started.is_set()) co_return;
    co_await run.until_urged(Urge::kill);
    co_await sleep_for(orphan_grace);
  };
  const auto read = [&]() -> Task<Ending> {
    Ending ending = (co_await run_until(read_rank(run, std::move(rank)), give_up())).value_or(Ending{});
    ending.interrupted = run.interruption != Urge::none;
    co_return ending;
  };
  co_await run.report(read());
}

void Runs::interrupt(Urge urge) {
  for (Run* run : all_) {
    run->interruption = std::max(run->interruption, urge);
    run->interrupted.notify();
  }
}

Task<> Runs::until_all_is_sent() {
  return changed_.until([this] { return std::none_of(all_.begin(), all_.end(), std::mem_fn(&Run::for_coordinator)); });
}

}  // namespace muster::agent
