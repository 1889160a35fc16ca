#include "agent/program/server.hpp"

#include <sys/stat.h>

#include "agent/program/transfers.hpp"
#include "agent/protocol/handshake.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

constexpr int most_strangers = 64;
constexpr Duration introduction_limit = 10s;
/// A coordinator that is well sends something more often than this.
constexpr Duration shortest_lease = 12s;
/// A pod that is being deleted waits this long for a coordinator that has no connection.
constexpr Duration reconnection_time = 3s;

/// Whatever goes wrong with one connection or request ends only that.
Task<> contained(Task<> work) {
  try {
    co_await work;
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception&) {
    co_return;
  }
}

void write_hosts(const std::string& path, const std::string& lines) {
  replace_file(path, read_file("/etc/hosts") + "\n" + lines);
  ::chmod(path.c_str(), 0644);
}

}  // namespace

Task<int> Server::run() {
  OwnSocket socket(settings_.socket);
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope_ = &scope;
    // The port comes first, so that every `Welcome` can say whether it is open.
    if (settings_.port != 0) scope.spawn(accept_from_network());
    scope.spawn(accept_locally(socket));
    co_await race(dismissed_.wait(), race(until_terminated(), until_abandoned()));
    co_await with_timeout(2s, runs_.until_mirrored());
    scope.hurry();
    scope.cancel("the agent is exiting");
  });
  co_return runs_.role_status().value_or(settings_.argv.empty() ? 0 : 128 + SIGTERM);
}

Task<> Server::until_terminated() {
  Signals signals{SIGTERM, SIGINT, SIGQUIT};
  co_await signals.next();
  is_terminated_ = true;
  runs_.interrupt(Urge::stop);
  if (!runs_.has_role()) {
    co_await with_timeout(1s, runs_.until_all_is_sent());
    co_return;
  }
  // The coordinator gets the rest of the grace period to fetch the last lines and the results. If the kubelet had to
  // kill the agent, the pod would not show the program's status.
  const auto nobody_fetches = [this]() -> Task<> {
    co_await runs_.until_role_has_ended();
    const auto until_connected = [client = coordinator_](bool wanted) {
      return client->reconnected.until([client, wanted] { return (client->open_connections > 0) == wanted; });
    };
    do {
      co_await until_connected(false);
    } while (co_await with_timeout(reconnection_time, until_connected(true)));
  };
  co_await race(sleep_for(std::max<Duration>(runs_.role_grace(), 1s) - 100ms), nobody_fetches());
  co_await runs_.until_role_has_ended();
}

Task<> Server::until_abandoned() {
  co_await runs_.until_role_has_ended();
  const auto limit = [this] { return coordinator_->link.last_heard() + std::max(settings_.lease, shortest_lease); };
  while (now() < limit()) co_await sleep_until(limit());
}

Task<> Server::serve_one(ByteStream& stream) {
  Wire wire(stream);
  const auto serve = [&]() -> Task<> { co_await serve_client(wire, decode<Hello>(co_await wire.receive())); };
  co_await with_scope([&](Scope& scope) {
    scope_ = &scope;
    return contained(serve());
  });
}

Task<> Server::accept_locally(OwnSocket& socket) {
  while (true) scope_->spawn(contained(serve_local(co_await socket.accept())));
}

Task<> Server::accept_from_network() {
  std::optional<Listener> listener;
  for (const char* everywhere : {"::", "0.0.0.0"}) {
    try {
      if (!listener) listener.emplace(Listener::tcp(everywhere, settings_.port));
    } catch (const Error&) {
      continue;
    }
  }
  if (!listener) settings_.port = 0;  // Exec still reaches this agent.
  while (listener) {
    Fd socket = co_await listener->accept();
    if (strangers_ == most_strangers) continue;
    ++strangers_;
    scope_->spawn(contained(serve_remote(std::move(socket))));
  }
}

/// Only the container's own user can connect here, and that user could run any command anyway.
Task<> Server::serve_local(Fd socket) {
  AsyncFd stream(std::move(socket));
  Wire wire(stream);
  co_await serve_client(wire, decode<Hello>(co_await wire.receive()));
}

Task<> Server::serve_remote(Fd socket) {
  std::unique_ptr<int, void (*)(int*)> stranger(&strangers_, [](int* count) { --*count; });
  AsyncFd stream(std::move(socket));
  Wire wire(stream);
  const auto keys = [this] {
    std::vector<std::string> all{settings_.key};
    for (const auto& offer : offers_) all.push_back(offer.first);
    return all;
  };
  const std::optional<std::string> key =
      co_await with_timeout(introduction_limit, admit(wire, keys, settings_.identity));
  if (!key) co_return;
  if (const auto offer = offers_.find(*key); offer != offers_.end())
    co_return co_await serve_taker(wire, offer->second);
  const std::optional<std::string> hello = co_await with_timeout(introduction_limit, wire.receive());
  if (!hello || *key != settings_.key) co_return;
  stranger.reset();
  co_await serve_client(wire, decode<Hello>(*hello));
}

std::shared_ptr<Server::Client> Server::client_for(const Hello& hello) {
  if (hello.needs_version > protocol_version)
    throw Error("its agent is from an older muster, and knows only version " + std::to_string(protocol_version));
  if (!hello.identity.empty() && !settings_.identity.empty() && hello.identity != settings_.identity)
    throw Error("its pod has been replaced");
  if (hello.epoch > 0 && coordinator_) {
    if (hello.link == coordinator_->name) return coordinator_;
    if (hello.epoch <= coordinator_->epoch) throw Error("its agent obeys another coordinator");
  }
  if (hello.resumes) throw Error("its agent has been replaced");
  const auto client = std::make_shared<Client>();
  client->name = hello.link;
  client->epoch = hello.epoch;
  if (hello.epoch > 0) {
    if (const std::shared_ptr<Client> former = std::exchange(coordinator_, client)) {
      former->link.end(std::make_exception_ptr(Error("a newer coordinator has come")));
      ++former->connections;
      former->reconnected.notify();
    }
  }
  scope_->spawn(serve_requests(client));
  return client;
}

Task<> Server::serve_client(Wire& wire, Hello hello) {
  Welcome welcome{.port = settings_.port, .identity = settings_.identity, .path = settings_.path};
  std::shared_ptr<Client> client;
  try {
    client = client_for(hello);
  } catch (const Error& error) {
    welcome.refusal = error.what();
  }
  if (!client) co_return co_await wire.send(encode(welcome));

  const std::uint64_t own = ++client->connections;
  ++client->open_connections;
  client->reconnected.notify();
  const auto carry = [&]() -> Task<> {
    const Semaphore::Permit permit = co_await client->carrier.acquire();
    welcome.received = client->link.received();
    co_await wire.send(encode(welcome));
    co_await client->link.carry(wire, hello.received);
  };
  co_await contained(race(carry(), client->reconnected.until([&] { return client->connections != own; })));
  --client->open_connections;
  client->reconnected.notify();
  if (client->epoch <= 0) client->link.end(std::make_exception_ptr(Error("the guest has gone")));
}

Task<> Server::serve_requests(std::shared_ptr<Client> client) {
  while (std::unique_ptr<Channel> channel = co_await client->link.accept())
    scope_->spawn(contained(serve_request(client, std::move(channel))));
}

Task<> Server::serve_request(std::shared_ptr<Client> client, std::unique_ptr<Channel> opened) {
  // As a local, the channel is sure to go before the link that `client` keeps.
  const std::unique_ptr<Channel> channel = std::move(opened);
  std::string problem;
  try {
    co_return co_await answer(*client, *channel, co_await channel->receive());
  } catch (const std::runtime_error& error) {
    problem = error.what();
  }
  co_await channel->send(Kind::failed, problem);
}

Task<> Server::answer(const Client& client, Channel& channel, Message request) {
  const std::string& body = request.body;
  const bool is_coordinator = client.epoch > 0;
  if (!is_coordinator && (request.kind == Kind::program || request.kind == Kind::dismiss))
    throw Error("only the session's coordinator may ask for that");
  switch (request.kind) {
    case Kind::run: co_return co_await runs_.run(channel, decode<Program>(body), is_coordinator);
    case Kind::program:
      if (is_terminated_) co_await forever();
      co_return co_await runs_.run_role(channel, decode<Program>(body));
    case Kind::rank: co_return co_await runs_.run_rank(channel, decode<Rank>(body));
    case Kind::connect: co_return co_await serve_connect(channel, decode<Address>(body));
    case Kind::listen: co_return co_await switchboard_.listen(channel, body);
    case Kind::answer: co_return co_await switchboard_.answer(channel, body);
    case Kind::listens:
      co_return co_await channel.send(is_listened_on(decode<Address>(body).port) ? Kind::done : Kind::failed);
    case Kind::find: co_return co_await serve_find(channel, decode<Search>(body));
    case Kind::get: co_return co_await serve_get(channel, decode<Get>(body));
    case Kind::put: co_return co_await serve_put(channel, decode<Put>(body));
    case Kind::offer: co_return co_await keep_offer(channel, decode<Offer>(body));
    case Kind::hosts:
      co_await run_blocking([path = settings_.folder() + "/hosts", body] { write_hosts(path, body); });
      co_return co_await channel.send(Kind::done);
    case Kind::kill_all: ::kill(-1, SIGKILL); co_return;
    case Kind::dismiss: co_return co_await dismiss(channel);
    default: throw Error("the agent does not know this request");
  }
}

Task<> Server::keep_offer(Channel& channel, Offer offer) {
  offers_[offer.key] = offer.root;
  co_await contained(channel.send(Kind::done));
  co_await channel.until_closed();
  offers_.erase(offer.key);
}

Task<> Server::dismiss(Channel& channel) {
  runs_.interrupt(Urge::kill);
  co_await runs_.until_all_is_sent();
  co_await channel.send(Kind::done);
  co_await channel.until_closed();
  dismissed_.set();
}

}  // namespace muster::agent
