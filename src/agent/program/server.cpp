#include "agent/program/server.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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
/// A coordinator that is well answers a ping, or connects again, within the first. It pings more often than the second.
constexpr Duration answer_time = 3s;
constexpr Duration longest_silence = 12s;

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

/// Once the pod's containers run, this very file is their /etc/hosts. So it is rewritten, and never replaced.
void write_hosts(const std::string& path, const std::string& lines) {
  const std::string heading = "\n# The hosts of this replica's role.\n";
  const std::string before = read_file("/etc/hosts");
  const std::string text = before.substr(0, before.find(heading)) + heading + lines;
  const Fd file = open_file(path, O_WRONLY | O_CREAT);
  errno = write_fully(file.get(), text);
  if (errno != 0 || ::ftruncate(file.get(), std::ssize(text)) != 0) throw_errno("cannot write " + path);
  ::fchmod(file.get(), 0644);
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
  runs_.terminate();
  if (!runs_.has_role()) {
    co_await with_timeout(1s, runs_.until_all_is_sent());
    co_return;
  }
  // The coordinator gets the rest of the grace period to fetch the last lines and the results. If the kubelet had to
  // kill the agent, the pod would not show the program's status.
  const auto nobody_fetches = [this]() -> Task<> {
    co_await runs_.until_role_has_ended();
    const auto until_connected = [this](bool wanted) {
      return connections_changed_.until([this, wanted] { return (coordinator_->open_connections > 0) == wanted; });
    };
    do {
      co_await until_connected(false);
    } while (co_await with_timeout(reconnection_time, until_connected(true)));
  };
  co_await race(sleep_for(std::max<Duration>(runs_.role_grace(), 1s) - 100ms), nobody_fetches());
  co_await runs_.until_role_has_ended();
}

Task<> Server::until_abandoned() {
  const auto limit = [this] { return coordinator_->link.last_heard() + std::max(settings_.lease, shortest_lease); };
  do {
    co_await runs_.until_role_has_ended();
    co_await sleep_until(limit());
  } while (now() < limit() || !runs_.role_has_ended());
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
    std::map<std::string, std::string> all{{settings_.key, settings_.identity}};
    for (const auto& [key, offer] : offers_) all[key] = offer.is_standing ? "" : settings_.identity;
    return all;
  };
  const std::optional<std::string> key = co_await with_timeout(introduction_limit, admit(wire, keys));
  if (!key) co_return;
  if (const auto offer = offers_.find(*key); offer != offers_.end())
    co_return co_await serve_taker(wire, offer->second.root);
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
    state_key_ = hello.state_key;
    if (const std::shared_ptr<Client> former = std::exchange(coordinator_, client)) {
      former->link.end(std::make_exception_ptr(Error("a newer coordinator has come")));
      ++former->connections;
      connections_changed_.notify();
    }
  }
  scope_->spawn(serve_requests(client));
  return client;
}

Task<> Server::serve_client(Wire& wire, Hello hello) {
  Welcome welcome{.port = settings_.port,
                  .identity = settings_.identity,
                  .path = settings_.path,
                  .has_had_program = runs_.has_role()};
  std::shared_ptr<Client> client;
  try {
    client = client_for(hello);
  } catch (const Error& error) {
    welcome.refusal = error.what();
  }
  if (!client) co_return co_await wire.send(encode(welcome));

  const std::uint64_t own = ++client->connections;
  ++client->open_connections;
  connections_changed_.notify();
  const auto carry = [&]() -> Task<> {
    const Semaphore::Permit permit = co_await client->carrier.acquire();
    welcome.received = client->link.received();
    co_await wire.send(encode(welcome));
    co_await client->link.carry(wire, hello.received);
  };
  co_await contained(race(carry(), connections_changed_.until([&] { return client->connections != own; })));
  --client->open_connections;
  connections_changed_.notify();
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
    case Kind::program: co_return co_await runs_.run_role(channel, decode<Program>(body));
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
    case Kind::holder: co_return co_await tell_of_holder(channel, Reader(body).next<std::int64_t>());
    case Kind::inspect:
      co_return co_await channel.send(Kind::done, encode(co_await runs_.inspect(decode<Inspect>(body))));
    default: throw Error("the agent does not know this request");
  }
}

Task<> Server::keep_offer(Channel& channel, Offer offer) {
  offers_[offer.key] = offer;
  co_await contained(channel.send(Kind::done));
  if (offer.is_standing) co_return;
  co_await channel.until_closed();
  offers_.erase(offer.key);
}

Task<> Server::tell_of_holder(Channel& channel, std::int64_t epoch) {
  const TimePoint asked = now();
  // A coordinator that has only just got the anchor may not have come here yet.
  const auto heard = [&] {
    return coordinator_ && coordinator_->epoch >= epoch ? coordinator_->link.last_heard() : asked;
  };
  if (coordinator_) coordinator_->link.ping();
  while (epoch > 0 && heard() <= asked && now() < std::min(asked + answer_time, heard() + longest_silence))
    co_await sleep_for(10ms);
  co_await channel.send(Kind::done, encode(Holder{heard() > asked, state_key_}));
}

Task<> Server::dismiss(Channel& channel) {
  runs_.interrupt(Urge::kill);
  co_await runs_.until_all_is_sent();
  co_await channel.send(Kind::done);
  co_await channel.until_closed();
  dismissed_.set();
}

}  // namespace muster::agent
