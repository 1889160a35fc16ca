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

Task<> answer(std::string name, std::unique_ptr<ByteStream> caller, const CallHandler& handle, const HostTest& knows) {
  using Sort = agent::CallNews::Sort;
  agent::Wire wire(*caller);
  Semaphore sending(1);
  bool has_gone = false;
  const auto output = [&](Origin origin, std::string_view bytes) -> Task<> {
    const Semaphore::Permit turn = co_await sending.acquire();
    try {
      for (; !bytes.empty() && !has_gone; bytes.remove_prefix(std::min(bytes.size(), agent::largest_frame / 2))) {
        co_await wire.send(agent::encode(agent::CallNews{origin.stream == Stream::out ? Sort::out : Sort::err,
                                                         std::string(bytes.substr(0, agent::largest_frame / 2))}));
      }
    } catch (const Error&) {
      has_gone = true;
    }
  };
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
      io.output = output;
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
    if (!io.output) io.output = new_output().output;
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
