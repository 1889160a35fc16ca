#include "agent/program/runs.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "agent/inspect/inspect.hpp"
#include "agent/inspect/python.hpp"
#include "agent/inspect/usage.hpp"
#include "agent/program/modes.hpp"
#include "agent/program/pipe.hpp"
#include "agent/program/sockets.hpp"
#include "runtime/at_exit.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

/// A rank that is being killed gets this long to close its output.
constexpr Duration last_lines_time = 2s;
/// The kubelet kills the whole container when the grace period ends. The agent acts this much sooner, so that it can
/// still send the last lines.
constexpr Duration kubelet_margin = 300ms;
constexpr std::size_t most_past_runs = 1000;
/// The share of its limit at which a container's memory is warned of, and below which it must fall for another warning.
constexpr std::uint64_t warning_percent = 90;
constexpr std::uint64_t relief_percent = 70;

/// Puts the container's variables in the place of each `\0(NAME)`, as the kubelet does with `$(NAME)`.
std::string expanded(std::string text) {
  for (std::size_t start = 0; (start = text.find('\0', start)) != std::string::npos;) {
    const std::size_t end = std::min(text.find(')', start), text.size());
    text.replace(start, end + 1 - start, environment_value(text.substr(start + 2, end - start - 2)));
  }
  return text;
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

bool Runs::is_known(const Program& program) const {
  const auto is_named = [&](const auto& each) { return each.name == program.name; };
  return program.is_kept && (program.is_only_adopted || std::any_of(all_.begin(), all_.end(), is_named) ||
                             std::any_of(past_.begin(), past_.end(), is_named));
}

Task<> Runs::follow(Channel& channel, std::string name) {
  const auto is_named = [&](const auto& each) { return each.name == name; };
  if (const auto entry = std::find_if(all_.begin(), all_.end(), is_named); entry != all_.end()) {
    const std::shared_ptr<Run> run = entry->run;
    co_return co_await run->report_to(channel);
  }
  const auto found = std::find_if(past_.begin(), past_.end(), is_named);
  const Past past = found != past_.end() ? *found : Past{.ending = {.how = Ending::How::exited, .was_stopped = true}};
  co_await channel.send(Kind::started, encode(Resumption{past.sent}));
  co_await channel.send(Kind::ended, encode(past.ending));
}

Task<> Runs::start(Channel& channel, Entry entry, std::function<Task<Ending>(Entry&)> work) {
  const auto run = entry.run = std::make_shared<Run>(entry.for_coordinator ? settings_.folder() : "", entry.is_kept);
  const auto place = all_.insert(all_.end(), std::move(entry));
  const AtExit forget([&] {
    if (place->is_kept && run->has_ended()) past_.push_back({place->name, run->sent(), run->ending()});
    if (past_.size() > most_past_runs) past_.pop_front();
    all_.erase(place);
  });
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope.spawn(run->report_to(channel));
    run->end(co_await work(*place));
    co_await run->until_forgotten();
  });
}

void Runs::prepare(Program& program) {
  program.env.insert(late_env_.begin(), late_env_.end());
  const auto value_of = [&](const std::string& name) {
    return program.env.contains(name) ? program.env.at(name) : environment_value(name);
  };
  if (const std::string first = value_of("MUSTER_SSH_FOLDER"); !first.empty())
    program.env["PATH"] = first + ":" + value_of("PATH");
  if (!python_hook_) {
    const std::string folder = settings_.folder() + "/python";
    python_hook_ = !settings_.folder().empty() && write_python_hook(folder) ? folder : "";
  }
  if (!program.name.empty()) add_python_hook(program, *python_hook_);
}

Task<Ending> Runs::execute(Entry& entry, Program program, ChildIo io) {
  Run& run = *entry.run;
  prepare(program);
  io.started = [&] { run.start(); };
  if (!io.output) io.output = [&](Stream stream, std::string_view bytes) { return run.add(stream, bytes); };
  const Duration grace = program.grace_ms * 1ms;
  Child child(std::move(program), std::move(io), fork_guard);
  entry.guard = child.guard();
  bool was_interrupted = false;
  bool was_stopped = false;
  const auto stop_is_due = [&]() -> Task<> {
    co_await run.until_urged(Urge::stop);
    was_interrupted = run.is_interrupted() && !child.has_ended();
    was_stopped = run.is_asked_to_stop() && !child.has_ended();
  };
  const auto kubelet_is_near = [&]() -> Task<> {
    co_await run.until_interrupted();
    co_await sleep_for(std::max(grace - kubelet_margin, grace / 2));
  };
  const auto kill_when_due = [&]() -> Task<> {
    co_await race(run.until_urged(Urge::kill), kubelet_is_near());
    child.kill();
  };
  co_await alongside(race(child.run(), stop_is_due()), kill_when_due());
  entry.guard = 0;
  Ending ending = child.ending();
  ending.interrupted = was_interrupted;
  ending.was_stopped = was_stopped;
  co_return ending;
}

Task<> Runs::run(Channel& channel, Program program, bool for_coordinator) {
  program.is_kept = program.is_kept && for_coordinator;
  if (is_known(program)) co_return co_await follow(channel, program.name);
  ChildIo io;
  if (program.has_input) {
    io.input = [&]() -> Task<std::string> {
      try {
        co_return (co_await channel.receive()).body;
      } catch (const Error&) {
        co_return "";
      }
    };
  }
  co_await start(channel, {program.name, program.is_kept, for_coordinator},
                 [&](Entry& entry) { return execute(entry, program, io); });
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

Task<> Runs::watch_memory(Run& run) {
  bool has_warned = false;
  while (const std::optional<Sample> sample = sample_container()) {
    peak_memory_ = std::max(peak_memory_, sample->memory);
    const std::uint64_t limit = sample->memory_limit;
    const std::uint64_t percent = limit == 0 ? 0 : sample->pinned_memory * 100 / limit;
    if (percent >= warning_percent && !has_warned)
      run.warn({Kind::memory_low, encode(Usage{.memory = sample->pinned_memory, .memory_limit = limit})});
    has_warned = percent >= (has_warned ? relief_percent : warning_percent);
    co_await sleep_for(percent >= 50 ? 100ms : 1s);
  }
}

Task<Ending> Runs::execute_role(Entry& entry, Program program) {
  Run& run = *(role_ = entry.run);
  const auto idle = [&]() -> Task<Ending> {
    run.start();
    co_await run.until_urged(Urge::stop);
    co_return Ending{
        .how = Ending::How::exited, .interrupted = run.is_interrupted(), .was_stopped = run.is_asked_to_stop()};
  };
  const auto output = [&](Stream stream, std::string_view bytes) -> Task<> {
    co_await run.add(stream, bytes);
    co_await mirror(stream, bytes);
  };
  const ChildIo io{.output = output, .inherit_input = true, .signals_only_program = true};
  // In a warm pod, the earlier programs were other sessions'.
  peak_memory_ = 0;
  const std::uint64_t kills_before = out_of_memory_kills();
  Ending ending = co_await alongside(program.argv.empty() ? idle() : execute(entry, program, io), watch_memory(run));
  ending.out_of_memory = !program.argv.empty() && out_of_memory_kills() > kills_before;
  // A process's own peak counts pages that it shares with other containers, and so can be above the limit.
  const std::uint64_t limit = sample_container().value_or(Sample{}).memory_limit;
  ending.peak_memory = peak_memory_ =
      std::max(peak_memory_, limit == 0 ? ending.peak_memory : std::min(ending.peak_memory, limit));
  role_.reset();
  role_status_ = status_of(ending);
  changed_.notify();
  interrupt(ending.interrupted ? Urge::stop : Urge::kill);
  // The program may start again as soon as its ending has arrived, and nothing of this run must be left by then.
  std::vector<std::shared_ptr<Run>> others;
  for (const Entry& other : all_) {
    if (other.guard != 0 && !ending.interrupted) others.push_back(other.run);
  }
  for (const std::shared_ptr<Run>& other : others) co_await other->changed.until([&] { return other->has_ended(); });
  co_return ending;
}

Task<> Runs::run_role(Channel& channel, Program changes) {
  if (is_known(changes)) co_return co_await follow(channel, changes.name);
  if (is_terminated_) co_return co_await channel.send(Kind::ended, encode(Ending{.interrupted = true}));
  if (has_role() && !role_has_ended()) throw Error("the role's program runs already");
  role_grace_ = changes.grace_ms * 1ms;
  role_status_.reset();
  for (std::string& word : changes.argv) word = expanded(std::move(word));
  if (changes.argv.empty()) changes.argv = settings_.argv;
  late_env_.clear();
  for (auto& [name, value] : std::exchange(changes.env, {})) late_env_[name] = expanded(std::move(value));
  co_await start(channel, {changes.name, changes.is_kept, true},
                 [&](Entry& entry) { return execute_role(entry, changes); });
}

Task<> Runs::until_role_has_ended() {
  return changed_.until([this] { return role_has_ended(); });
}

Task<Ending> Runs::read_rank(Run& run, Channel& channel, Rank rank) {
  std::optional<AsyncFd> out;
  std::optional<AsyncFd> err;
  {
    OwnSocket socket(rank.socket);
    co_await channel.send(Kind::done);
    AsyncFd process(co_await socket.accept());
    hand_over(process.get(), "!", {open_output(out), open_output(err)});
    prepare(rank.program);
    // mpirun has moved the rank to another folder.
    if (!rank.program.workdir.starts_with('/')) rank.program.workdir.insert(0, working_folder() + "/");
    co_await process.write(encode(rank.program));
  }
  run.start();
  const auto pump = [&](AsyncFd& pipe, Stream stream) -> Task<> {
    for (std::string_view bytes; !(bytes = co_await pipe.read()).empty();) co_await run.add(stream, bytes);
  };
  co_await with_scope([&](Scope& scope) {
    scope.spawn(pump(*err, Stream::err));
    return pump(*out, Stream::out);
  });
  co_return Ending{Ending::How::exited};
}

Task<> Runs::run_rank(Channel& channel, Rank rank) {
  if (is_known(rank.program)) {
    co_await channel.send(Kind::done);
    co_return co_await follow(channel, rank.program.name);
  }
  // Once the rank has come, it is for mpirun or its daemon to end it. Its last lines are waited for.
  const auto give_up = [](Run& run) -> Task<> {
    co_await run.until_urged(Urge::stop);
    if (!run.has_started()) co_return;
    co_await run.until_urged(Urge::kill);
    co_await sleep_for(last_lines_time);
  };
  co_await start(channel, {rank.program.name, rank.program.is_kept, true}, [&](Entry& entry) -> Task<Ending> {
    Ending ending = (co_await run_until(read_rank(*entry.run, channel, rank), give_up(*entry.run))).value_or(Ending{});
    ending.interrupted = entry.run->is_interrupted();
    co_return ending;
  });
}

void Runs::interrupt(Urge urge) {
  for (const Entry& entry : all_) entry.run->interrupt(urge);
}

void Runs::terminate() {
  is_terminated_ = true;
  if (role_) role_->warn({Kind::terminating});
  interrupt(Urge::stop);
}

Task<> Runs::until_all_is_sent() {
  const auto is_unsent = [](const Entry& entry) { return entry.for_coordinator && entry.run->is_reporting(); };
  for (auto found = all_.begin(); (found = std::find_if(all_.begin(), all_.end(), is_unsent)) != all_.end();) {
    const std::shared_ptr<Run> run = found->run;
    co_await run->changed.until([&] { return !run->is_reporting(); });
  }
}

Task<Inspection> Runs::inspect(Inspect wanted) {
  Subject subject{.is_container = true, .spawn = fork_guard};
  for (const Entry& entry : all_) {
    if (entry.guard != 0 && !entry.name.empty()) subject.guards[entry.guard] = entry.name;
  }
  Inspection found = co_await agent::inspect(std::move(subject), wanted);
  found.usage.peak_memory = std::max(found.usage.peak_memory, peak_memory_);
  for (const Entry& entry : all_) {
    const bool is_idle = entry.run == role_ && entry.guard == 0;
    if (entry.name.empty() || !entry.run->has_started() || entry.run->has_ended() || is_idle) continue;
    std::int64_t& shortest = found.silent_ms.emplace(member_in(entry.name), INT64_MAX).first->second;
    shortest = std::min(shortest, entry.run->silent_ms());
  }
  co_return found;
}

}  // namespace muster::agent
