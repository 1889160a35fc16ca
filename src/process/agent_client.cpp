#include "process/agent_client.hpp"

#include <fmt/core.h>

#include "logs/lines.hpp"
#include "runtime/at_exit.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using agent::Kind;

/// Pings are real data, since a gateway may drop a WebSocket that carries only its own kind of pings.
constexpr Duration ping_interval = 5s;
/// A connection is given up after this many pings with no answer. A guest has no second one, and so waits longer.
constexpr int coordinators_patience = 4;
constexpr int guests_patience = 24;
constexpr Duration welcome_limit = 20s;
/// A successor on another machine shows the lines of this much time again. Each confirmation costs a frame.
constexpr Duration confirmation_interval = 30ms;

/// A program that is being stopped is left to itself once its agent has been out of reach for this long.
Task<> stop_patience() {
  co_await grace_period(42s);
  co_await sleep_for(3s);
}

Task<> send_input(agent::Channel& channel, const ProcessIo& io) {
  for (bool more = static_cast<bool>(io.input); more;) {
    std::string bytes = co_await io.input();
    more = !bytes.empty();
    try {
      co_await channel.send(more ? Kind::bytes : Kind::end, std::move(bytes));
    } catch (const Error&) {
      co_return;  // The program has ended, and how is among the messages that have arrived.
    }
  }
}

/// It leaves out what lies before `from`.
Task<> pass_on(std::string message, const OutputHandler& output, agent::Offsets from) {
  // Pieces that follow each other closely are passed on as one, since each call has a cost.
  std::string gathered;
  Origin origin(Stream::out, {});
  for (agent::Reader reader(message); !reader.at_end();) {
    auto piece = reader.next<agent::Piece>();
    const Origin own(piece.stream == Stream::err ? Stream::err : Stream::out, WallTime(piece.time * 1ns));
    const std::uint64_t wanted = piece.end - std::min(piece.end, from.of(own.stream));
    const bool is_whole = wanted >= piece.bytes.size();
    if (!is_whole) piece.bytes.remove_prefix(piece.bytes.size() - wanted);
    if (!gathered.empty() && (own.stream != origin.stream || own.time - origin.time > 1ms))
      co_await output(origin, std::exchange(gathered, {}));
    if (gathered.empty()) origin = own;
    origin.end = static_cast<std::int64_t>(piece.end);
    if (piece.lost > 0 && is_whole)
      gathered += "\n" + gap_marker(fmt::format("its disk was full, and {} bytes could not be kept", piece.lost));
    gathered += piece.bytes;
  }
  if (!gathered.empty()) co_await output(origin, gathered);
}

/// Tells the agent what it need no longer keep for a successor.
Task<> confirm_output(agent::Channel& channel, Bookmark& bookmark, AgentClient::Progress& progress) {
  while (true) {
    co_await progress.changed.until([&] { return std::exchange(progress.has_advanced, false); });
    channel.note(agent::encode(co_await bookmark.secure(false)));
    co_await sleep_for(confirmation_interval);
  }
}

}  // namespace

AgentClient::AgentClient(std::int64_t epoch, std::string identity, std::string state_key)
    : hello_{.epoch = epoch,
             .identity = std::move(identity),
             .link = random_token(16),
             .state_key = std::move(state_key)} {}

Task<> AgentClient::attend(agent::Wire& wire) {
  hello_.received = link_.received();
  const auto greet = [&]() -> Task<std::string> {
    co_await wire.send(agent::encode(hello_));
    co_return co_await wire.receive();
  };
  const std::optional<std::string> answer = co_await with_timeout(welcome_limit, greet());
  if (!answer) throw Error("the agent has not answered in " + format_duration(welcome_limit));
  auto welcome = agent::decode<agent::Welcome>(*answer);
  if (!welcome.refusal.empty()) {
    lose(Exit::outcome_unknown(welcome.refusal));
    throw Error(welcome.refusal);
  }
  welcome_ = std::move(welcome);
  hello_.resumes = connected_ = true;
  changed.notify();
  const AtExit disconnect([this] {
    connected_ = false;
    changed.notify();
  });
  co_await alongside(link_.carry(wire, welcome_.received), keep_alive(wire));
}

/// It counts pings and not time, so that a process that was suspended does not give up a sound connection.
Task<> AgentClient::keep_alive(const agent::Wire& wire) {
  for (int unanswered = 0; unanswered < (hello_.epoch > 0 ? coordinators_patience : guests_patience);) {
    const std::uint64_t before = wire.bytes_heard();
    co_await sleep_for(ping_interval);
    unanswered = wire.bytes_heard() == before ? unanswered + 1 : 0;
    link_.ping();
  }
  throw Error("the agent has fallen silent");
}

void AgentClient::lose(Exit why) {
  if (loss_) return;
  link_.end(std::make_exception_ptr(CausedError(why.cause)));
  loss_ = std::move(why);
  changed.notify();
}

Task<> AgentClient::reached() {
  co_await changed.until([this] { return was_reached() || loss_; });
  if (loss_) throw CausedError(loss_->cause);
}

Task<std::unique_ptr<agent::Channel>> AgentClient::ask(Kind kind, std::string body, std::uint32_t window) {
  co_await reached();
  std::unique_ptr<agent::Channel> channel = link_.open(window);
  co_await channel->send(kind, std::move(body));
  co_return channel;
}

Task<std::optional<agent::Ending>> AgentClient::follow(agent::Channel& channel, const ProcessIo& io, std::string name,
                                                       Progress& progress) {
  bool has_started = false;
  agent::Offsets from;
  while (true) {
    std::optional<agent::Message> message;
    try {
      message = co_await channel.receive();
    } catch (const Error&) {
      if (!has_started) co_return std::nullopt;
    }
    if (!message) break;
    if (message->kind == Kind::failed) throw Error(message->body);
    if (message->kind == Kind::ended) {
      const auto ending = agent::decode<agent::Ending>(message->body);
      if (io.measured) io.measured(ending.peak_memory);
      // The agent forgets the last lines when the channel closes.
      if (io.bookmark != nullptr) co_await io.bookmark->secure(true);
      co_return ending;
    }
    if (message->kind == Kind::output) {
      co_await pass_on(std::move(message->body), io.output, from);
      progress.has_advanced = true;
      progress.changed.notify();
    } else if (message->kind == Kind::started) {
      has_started = true;
      const auto [confirmed, silent_ms] = agent::decode<agent::Resumption>(message->body);
      const std::string place = welcome_.identity.substr(0, welcome_.identity.find('/'));
      if (io.bookmark != nullptr)
        from = io.bookmark->resume(fmt::format("{}@{}", name, place), confirmed, silent_ms * 1ms);
      if (io.started) io.started();
    } else if (io.warned) {
      io.warned(*message);
    }
  }
  // A guest's output is not a log, and its caller hears of the loss.
  if (hello_.epoch > 0)
    co_await io.output(Stream::merged, gap_marker(loss_ ? loss_->cause.message : "its agent has ended"));
  co_return std::nullopt;
}

Task<> AgentClient::stop(agent::Channel& channel, const ProcessIo& io) {
  channel.urge(agent::Urge::stop);
  // The agent keeps to the grace period itself, so this wait ends only if the session is hurried.
  const auto kill_in_haste = [&]() -> Task<> {
    co_await grace_period(Duration::max());
    channel.urge(agent::Urge::kill);
  };
  const auto out_of_reach = [this]() -> Task<> {
    do {
      co_await changed.until([this] { return !connected_ && !loss_; });
    } while (co_await run_until(changed.until([this] { return connected_ || loss_; }), stop_patience()));
  };
  co_await alongside(out_of_reach(), kill_in_haste());
  co_await io.output(Stream::merged, gap_marker("its agent could not be reached while it was being stopped"));
}

Task<std::optional<agent::Ending>> AgentClient::supervise(Kind kind, Command command, ProcessIo io,
                                                          std::string rank_socket, std::function<void()> listening) {
  if (hello_.epoch <= 0) io.bookmark = nullptr;
  agent::Program program = to_program(std::move(command));
  program.has_input = static_cast<bool>(io.input);
  program.is_kept = io.bookmark != nullptr;
  std::string request =
      kind == Kind::rank ? agent::encode(agent::Rank{std::move(rank_socket), program}) : agent::encode(program);
  std::unique_ptr<agent::Channel> channel;
  try {
    channel = co_await ask(kind, std::move(request));
    if (listening) co_await channel->expect(Kind::done);
  } catch (const CausedError&) {
    co_return std::nullopt;
  }
  if (listening) listening();
  Progress progress;
  const auto talk = [&](Scope& scope) {
    if (io.bookmark != nullptr) scope.spawn(confirm_output(*channel, *io.bookmark, progress));
    return send_input(*channel, io);
  };
  co_return co_await stoppable(alongside(follow(*channel, io, program.name, progress), with_scope(talk)),
                               stop(*channel, io));
}

Exit AgentClient::exit_of(const std::optional<agent::Ending>& ending, const Command& command) const {
  if (!ending) return loss_.value_or(Exit::outcome_unknown("its agent has ended"));
  if (ending->interrupted) return Exit::outcome_unknown("its container is ending");
  return to_exit(*ending, command.argv.at(0), command.workdir);
}

Task<Exit> AgentClient::run(Command command, ProcessIo io) {
  co_return exit_of(co_await supervise(Kind::run, command, std::move(io)), command);
}

Task<std::optional<agent::Ending>> AgentClient::run_role(Command changes, ProcessIo io) {
  return supervise(Kind::program, std::move(changes), std::move(io));
}

Task<Exit> AgentClient::run_rank(std::string socket, Command command, ProcessIo io, std::function<void()> listening) {
  co_return exit_of(co_await supervise(Kind::rank, command, std::move(io), std::move(socket), std::move(listening)),
                    command);
}

Task<std::unique_ptr<ByteStream>> AgentClient::connect(std::string host, int port) {
  std::unique_ptr<agent::Channel> channel =
      co_await ask(Kind::connect, agent::encode(agent::Address{std::move(host), port}), agent::large_window);
  co_await channel->expect(Kind::done);
  co_return std::make_unique<agent::ChannelStream>(std::move(channel));
}

Task<> AgentClient::listen(std::string path, std::function<void(std::string, std::unique_ptr<ByteStream>)> answer) {
  const std::unique_ptr<agent::Channel> calls = co_await ask(Kind::listen, std::move(path));
  while (true) {
    const std::string caller = co_await calls->expect(Kind::caller);
    answer(caller, std::make_unique<agent::ChannelStream>(co_await ask(Kind::answer, caller)));
  }
}

Task<bool> AgentClient::listens_on(int port) {
  const std::unique_ptr<agent::Channel> channel = co_await ask(Kind::listens, agent::encode(agent::Address{"", port}));
  co_return (co_await channel->receive()).kind == Kind::done;
}

Task<agent::Inspection> AgentClient::inspect(agent::Inspect wanted) {
  const std::unique_ptr<agent::Channel> channel = co_await ask(Kind::inspect, agent::encode(wanted));
  co_return agent::decode<agent::Inspection>(co_await channel->expect(Kind::done));
}

Task<> AgentClient::dismiss() {
  const std::unique_ptr<agent::Channel> channel = co_await ask(Kind::dismiss, "");
  co_await channel->expect(Kind::done);
  dismissed_ = true;
  changed.notify();
}

}  // namespace muster
