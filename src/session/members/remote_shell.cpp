#include "session/members/remote_shell.hpp"

#include <fmt/core.h>

#include "plan/remote_shell.hpp"
#include "runtime/semaphore.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

Replica* find_host(const NamedReplicas& hosts, const std::string& wanted) {
  for (const auto& [name, replica] : hosts) {
    if (wanted == name || wanted.starts_with(name + ".") || wanted == replica->status.host) return replica.get();
  }
  return nullptr;
}

/// Gives a command's output back to the ssh that has called. As a bookmark, it lets the command outlive this
/// coordinator.
class OutputToCaller final : public Bookmark {
 public:
  explicit OutputToCaller(agent::Wire& wire) : wire_(wire) {}

  Task<> send(Origin origin, std::string_view bytes) {
    const Semaphore::Permit turn = co_await sending_.acquire();
    const auto sort = origin.stream == Stream::out ? agent::CallNews::Sort::out : agent::CallNews::Sort::err;
    const auto end = static_cast<std::uint64_t>(origin.end);
    try {
      for (bool more = !has_gone_; more; more = !bytes.empty()) {
        const std::string piece(bytes.substr(0, agent::largest_frame / 2));
        bytes.remove_prefix(piece.size());
        co_await wire_.send(
            agent::encode(agent::CallNews{sort, piece, end - std::min<std::uint64_t>(end, bytes.size())}));
      }
    } catch (const Error&) {
      has_gone_ = true;
    }
    sent_.of(origin.stream) = std::max(sent_.of(origin.stream), end);
  }

  agent::Offsets resume(const std::string& /*program*/, agent::Offsets confirmed, Duration /*silent*/) override {
    return sent_ = sent_earlier_ = confirmed;
  }

  /// The caller confirms nothing, so this stays one round behind, for what is still on its way. At the end it tells the
  /// caller how long each stream was, so that a loss of the last bytes shows too.
  Task<agent::Offsets> secure(bool has_ended) override {
    for (Origin last : {Origin(Stream::out), Origin(Stream::err)}) {
      last.end = static_cast<std::int64_t>(sent_.of(last.stream));
      if (has_ended) co_await send(last, "");
    }
    co_return std::exchange(sent_earlier_, sent_);
  }

 private:
  agent::Wire& wire_;
  Semaphore sending_{1};
  bool has_gone_ = false;
  agent::Offsets sent_;
  agent::Offsets sent_earlier_;
};

Task<> answer(std::string name, std::unique_ptr<ByteStream> caller, const CallHandler& handle, const HostTest& knows) {
  using Sort = agent::CallNews::Sort;
  agent::Wire wire(*caller);
  OutputToCaller to_caller(wire);
  // As with ssh, a command goes on when its caller has gone, and only its stdin ends.
  const auto input = [&]() -> Task<std::string> {
    try {
      co_return co_await wire.receive();
    } catch (const Error&) {
      co_return "";
    }
  };
  try {
    const auto call = agent::decode<agent::Call>(co_await wire.receive());
    Command command = shell_command(call.command);
    command.stop.grace = 2s;
    command.name = "/call-" + name;
    command.awaits_descendants = call.for_mpi;
    ProcessIo io;
    if (call.for_mpi || call.for_ssh) io.input = input;
    if (call.for_ssh) {
      const bool is_known = knows && knows(call.host);
      co_await wire.send(agent::encode(agent::CallNews{is_known ? Sort::known_host : Sort::unknown_host}));
      if (!is_known) co_return;
      io.output = [&](Origin origin, std::string_view bytes) { return to_caller.send(origin, bytes); };
      io.bookmark = &to_caller;
    }
    const int status = co_await handle(call.host, std::move(command), std::move(io));
    co_await wire.send(agent::encode(static_cast<std::uint8_t>(status)));
  } catch (const Error& error) {
    trace(fmt::format("a call of the remote shell has ended early: {}", error.what()));
  }
}

}  // namespace

Task<> answer_calls(std::shared_ptr<AgentClient> agent, std::string socket, CallHandler handle, HostTest knows) {
  co_await with_scope([&](Scope& scope) -> Task<> {
    try {
      co_await agent->listen(socket, [&](std::string name, std::unique_ptr<ByteStream> caller) {
        scope.spawn(answer(std::move(name), std::move(caller), handle, knows));
      });
    } catch (const CausedError& error) {
      // The callers' container has ended, which is reported by whoever runs its program.
      if (error.cause.code != Code::outcome_unknown) throw;
    }
  });
}

Task<> serve_remote_shell(Replica& caller, std::string program, NamedReplicas hosts,
                          std::function<ProcessIo()> new_output) {
  const auto handle = [&](std::string name, Command command, ProcessIo io) -> Task<int> {
    if (!io.output) {
      const ProcessIo log = new_output();
      io.output = log.output;
      io.bookmark = log.bookmark;
    }
    command.name.insert(0, program);
    Replica* const host = find_host(hosts, name);
    if (host == nullptr) {
      co_await io.output(Stream::err, fmt::format("rsh: {} is not among this role's hosts\n", name));
      co_return status_unreachable;
    }
    const Exit exit = co_await host->run(std::move(command), io);
    if (exit.kind != Exit::Kind::exited)
      co_await io.output(Stream::err, fmt::format("rsh: {} {}\n", name, exit.reason()));
    co_return exit.status;
  };
  co_await answer_calls(caller.agent(), remote_shell_socket, handle,
                        [&](const std::string& name) { return find_host(hosts, name) != nullptr; });
}

}  // namespace muster
