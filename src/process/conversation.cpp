#include "process/conversation.hpp"

#include "process/agent_files.hpp"
#include "process/local_launcher.hpp"
#include "runtime/at_exit.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// Each side waits until the other has taken what it gave, so at most one piece is held in each direction.
class Stdio : public ByteStream {
 public:
  Task<std::string_view> read() override {
    co_await changed_.until([this] { return !from_process_.empty() || ended_; });
    if (from_process_.empty()) {
      drained.set();
      co_await closed.wait();
    }
    last_read_ = std::exchange(from_process_, {});
    changed_.notify();
    co_return last_read_;
  }

  Task<> write(std::string_view bytes) override {
    co_await changed_.until([this] { return to_process_.empty(); });
    to_process_ = bytes;
    changed_.notify();
  }

  ProcessIo io() {
    return {.output = [this](Origin from, std::string_view bytes) { return take(from.stream, bytes); },
            .input = [this] { return give(); }};
  }

  void process_ended() {
    ended_ = true;
    changed_.notify();
  }

  /// Nobody reads any more, so the process's last output must not wait.
  void talk_ended() {
    is_abandoned_ = true;
    changed_.notify();
  }

  std::string complaints;
  /// The process has ended, and all of its output was read.
  Latch drained;
  /// The reader gets the end of the stream only once this is set.
  Latch closed;

 private:
  Task<> take(Stream stream, std::string_view bytes) {
    if (stream == Stream::err) {
      if (complaints.size() < 2000) complaints += bytes;
      co_return;
    }
    co_await changed_.until([this] { return from_process_.size() < agent::largest_frame / 4 || is_abandoned_; });
    if (!is_abandoned_) from_process_ += bytes;
    changed_.notify();
  }

  Task<std::string> give() {
    co_await changed_.until([this] { return !to_process_.empty() || is_abandoned_; });
    changed_.notify();
    co_return std::exchange(to_process_, {});
  }

  std::string from_process_;
  std::string last_read_;
  std::string to_process_;
  bool ended_ = false;
  bool is_abandoned_ = false;
  Notifier changed_;
};

}  // namespace

Task<std::optional<Captured>> converse(Transport transport, Talk talk) {
  Stdio stdio;
  agent::Wire wire(stdio);
  const auto run_process = [&]() -> Task<Captured> {
    Exit exit = co_await transport(stdio.io());
    stdio.process_ended();
    co_await with_timeout(1s, stdio.drained.wait());
    co_return Captured{.exit = std::move(exit), .err = stdio.complaints};
  };
  const auto run_talk = [&]() -> Task<> {
    const AtExit let_go([&] { stdio.talk_ended(); });
    co_await talk(wire);
  };
  co_return co_await run_until(run_process(), run_talk());
}

Task<> converse_in_bytes(Transport transport, std::function<Task<>(ByteStream&)> talk) {
  Stdio stdio;
  const auto run_process = [&]() -> Task<> {
    const Exit exit = co_await transport(stdio.io());
    stdio.process_ended();
    co_await stdio.drained.wait();
    if (!exit.ok()) throw CausedError(loss_of({.exit = exit, .err = stdio.complaints}).cause);
    stdio.closed.set();
  };
  const auto run_talk = [&]() -> Task<> {
    const AtExit let_go([&] { stdio.talk_ended(); });
    co_await talk(stdio);
  };
  co_await alongside(run_talk(), run_process());
}

Exit loss_of(const Captured& process) {
  const Exit::Kind kind = process.exit.kind;
  if (kind == Exit::Kind::unknown || kind == Exit::Kind::unavailable) return process.exit;
  return Exit::outcome_unknown("muster's agent " + process.complaint());
}

Task<> attend_once(AgentClient& client, Connector connect) {
  try {
    client.lose(co_await connect([&](agent::Wire& wire) { return client.attend(wire); }));
  } catch (const Error& error) {
    client.lose(Exit::outcome_unknown(error.what()));
  }
}

Connector local_agent(Environment env, std::string workdir) {
  return [env = std::move(env), workdir = std::move(workdir)](Talk talk) -> Task<Exit> {
    LocalLauncher here(env, workdir);
    // It ends by itself at the end of its stdin, and removes its drafts first. So it is sent a signal that does
    // nothing.
    const auto transport = [&](ProcessIo io) {
      return here.run({.argv = {own_agent_path(), "serve"}, .stop = {.signal = SIGCONT}}, std::move(io));
    };
    co_return loss_of((co_await converse(transport, std::move(talk))).value_or(Captured{}));
  };
}

Task<> visit(Connector connect, std::function<Task<>(std::shared_ptr<AgentClient>)> work) {
  const auto client = std::make_shared<AgentClient>();
  // The connection has to outlast a cancelled `work`, which may be stopping a command over it.
  Latch is_over;
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope.spawn(shield(race(attend_once(*client, std::move(connect)), is_over.wait())));
    const AtExit hang_up([&] { is_over.set(); });
    co_await work(client);
  });
  client->lose(Exit::outcome_unknown("the visit is over"));
}

}  // namespace muster
