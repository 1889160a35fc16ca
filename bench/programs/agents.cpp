// Simulated agents, thousands in one process. They speak the agent's real protocol through the agent's own classes, and
// relay for each other, but start no process: the role's program prints one line, and waits to be stopped.
//
// Each line on stdin is `ADDRESS KEY IDENTITY`, and starts the agent of that pod. All pods' addresses must be local
// ones. When an agent has been dismissed, its address is printed. It ends at the end of its stdin.

#include <sstream>

#include "agent/program/pipe.hpp"
#include "agent/program/run.hpp"
#include "agent/program/sockets.hpp"
#include "agent/protocol/handshake.hpp"
#include "logs/lines.hpp"
#include "process/init.hpp"

namespace muster::agent {
namespace {

constexpr int network_port = 31417;
/// It stands for the Unix socket to which an exec leads.
constexpr int exec_port = 31416;

Task<> until_failure(Task<> work) {
  try {
    co_await work;
  } catch (const Error&) {
    co_return;
  }
}

class Agent {
 public:
  Agent(std::string key, std::string identity) : key_(std::move(key)), identity_(std::move(identity)) {}

  /// Returns when it has been dismissed.
  Task<> run() {
    const auto serve = [this](Scope& scope) -> Task<> {
      scope_ = &scope;
      while (std::unique_ptr<Channel> channel = co_await link_.accept())
        scope.spawn(until_failure(answer(std::move(channel))));
    };
    return race(with_scope(serve), dismissed_.wait());
  }

  void take(Fd socket, bool is_exec) { scope_->spawn(until_failure(converse(std::move(socket), is_exec))); }

 private:
  Task<> converse(Fd socket, bool is_exec) {
    AsyncFd stream(std::move(socket));
    Wire wire(stream);
    if (!is_exec) co_await admit(wire, [this] { return std::map<std::string, std::string>{{key_, identity_}}; });
    const auto hello = decode<Hello>(co_await wire.receive());
    const int own = ++connections_;
    superseded_.notify();
    const auto carry = [&]() -> Task<> {
      const Semaphore::Permit permit = co_await carrier_.acquire();
      co_await wire.send(encode(Welcome{.received = link_.received(), .port = network_port, .identity = identity_}));
      co_await link_.carry(wire, hello.received);
    };
    co_await race(carry(), superseded_.until([&] { return connections_ != own; }));
  }

  Task<> answer(std::unique_ptr<Channel> opened) {
    const std::unique_ptr<Channel> channel = std::move(opened);
    const Message request = co_await channel->receive();
    if (request.kind == Kind::connect) co_return co_await serve_connect(*channel, decode<Address>(request.body));
    if (request.kind == Kind::program) co_return co_await run_program(*channel);
    if (request.kind != Kind::dismiss) co_return co_await channel->send(Kind::failed, "that is not simulated");
    co_await channel->send(Kind::done);
    co_await channel->until_closed();
    dismissed_.set();
  }

  static Task<> run_program(Channel& channel) {
    Run run("", true);
    co_await with_scope([&](Scope& scope) -> Task<> {
      scope.spawn(run.report_to(channel));
      run.start();
      co_await run.add(Stream::out, "started\n");
      co_await run.until_urged(Urge::stop);
      run.end({.how = Ending::How::killed, .value = SIGTERM, .was_stopped = true});
    });
  }

  std::string key_;
  std::string identity_;
  Link link_{Link::Side::agent};
  Scope* scope_ = nullptr;
  int connections_ = 0;
  Notifier superseded_;
  Semaphore carrier_{1};
  Latch dismissed_;
};

class Node {
 public:
  Task<> run() {
    return with_scope([this](Scope& scope) -> Task<> {
      for (const int port : {network_port, exec_port}) scope.spawn(listen(port));
      LineSplitter splitter;
      for (std::string_view bytes; !(bytes = co_await stdio_.read()).empty();)
        for_each_line(splitter.feed(bytes), [&](std::string_view line) { scope.spawn(host(std::string(line))); });
      scope.cancel("the nodes have gone");
    });
  }

 private:
  Task<> host(std::string line) {
    std::string address;
    std::string key;
    std::string identity;
    std::istringstream(line) >> address >> key >> identity;
    co_await agents_.try_emplace(address, key, identity).first->second.run();
    agents_.erase(address);
    const Semaphore::Permit permit = co_await one_writer_.acquire();
    co_await stdio_.write(address + "\n");
  }

  Task<> listen(int port) {
    Listener listener = Listener::tcp("0.0.0.0", port);
    while (true) {
      Fd socket = co_await listener.accept();
      const auto found = agents_.find(local_address(socket.get()).first);
      if (found != agents_.end()) found->second.take(std::move(socket), port == exec_port);
    }
  }

  StandardStream stdio_;
  Semaphore one_writer_{1};
  std::map<std::string, Agent> agents_;
};

}  // namespace
}  // namespace muster::agent

int main() {
  muster::raise_open_file_limit();
  muster::Loop loop;
  muster::agent::Node node;
  loop.run(node.run());
}
