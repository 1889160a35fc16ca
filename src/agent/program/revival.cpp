// A pod that replaces a detached coordinator has only the agent. It gets the kit from a replica that has a spare.

#include <unistd.h>

#include <cstdio>

#include "agent/files/content.hpp"
#include "agent/program/modes.hpp"
#include "agent/protocol/handshake.hpp"
#include "runtime/semaphore.hpp"
#include "runtime/socket.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

constexpr Duration peer_patience = 20s;

struct Wish {
  std::string secret_key;
  std::string folder;
  /// The digests of the files that the coordinator runs or obeys, by their places in the kit.
  std::map<std::string, std::string> digests;
  std::vector<Address> replicas;
};

/// The replica's own program could have changed its spare, and the coordinator has more rights than that has.
void check(const Wish& wish, const std::string& folder) {
  for (const Entry& entry : scan(folder)) {
    const bool is_known =
        entry.type == Entry::Type::file ? wish.digests.contains(entry.path) : entry.type == Entry::Type::folder;
    if (!is_known && !entry.path.starts_with("files/")) throw Error("its spare has a stray file");
  }
  for (const auto& [place, digest] : wish.digests) {
    if (digest_of(read_file((folder + "/").append(place), std::size_t{1} << 30)) != digest)
      throw Error("its spare has been changed");
  }
}

Task<> fetch_from(const Wish& wish, Address replica, Semaphore& one_at_a_time) {
  std::optional<Fd> connection = co_await with_timeout(3s, connect_tcp(replica.host, replica.port));
  if (!connection) throw Error("it does not answer");
  AsyncFd socket(std::move(*connection));
  Wire wire(socket);
  if (!co_await with_timeout(peer_patience, introduce(wire, wish.secret_key, ""))) throw Error("it does not answer");
  const Semaphore::Permit permit = co_await one_at_a_time.acquire();
  Link link(Link::Side::client);
  const std::unique_ptr<Channel> channel = link.open(large_window);
  const std::string draft = wish.folder + ".new";
  Arrival arrival;
  const auto receive = [&]() -> Task<> {
    co_await channel->send(Kind::get);
    const std::optional<std::string> listing = co_await with_timeout(peer_patience, channel->expect(Kind::done));
    if (!listing) throw Error("it does not answer");
    co_await run_blocking([draft] { remove_tree(draft); });
    co_await arrival.begin(draft, decode<Listing>(*listing).entries, false);
    co_await arrival.receive(*channel, {Kind::bytes}, peer_patience);
    co_await arrival.commit();
  };
  co_await finally(race(receive(), link.carry(wire, 0)), arrival.clean_up(), 1min);
  co_await run_blocking([wish, draft] {
    check(wish, draft);
    if (::rename(draft.c_str(), wish.folder.c_str()) != 0) throw_errno("cannot write " + wish.folder);
  });
}

/// It asks all replicas at once, since some may have gone with the coordinator's node. The lease ends it if none helps.
Task<> fetch(const Wish& wish) {
  Semaphore one_at_a_time(1);
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const Address& replica : wish.replicas) {
      scope.spawn([&]() -> Task<> {
        std::string last_problem;
        for (Backoff backoff(100ms, 5s);; co_await sleep_for(backoff.next())) {
          try {
            co_await fetch_from(wish, replica, one_at_a_time);
            co_return scope.cancel("the kit has come");
          } catch (const Error& error) {
            if (std::exchange(last_problem, error.what()) != error.what())
              std::fprintf(stderr, "muster's agent: no kit from %s: %s\n", replica.host.c_str(), error.what());
          }
        }
      });
    }
    co_await forever();
  });
}

}  // namespace

int be_reviver(Arguments arguments) {
  Wish wish;
  auto word = arguments.begin();
  for (; word != arguments.end() && *word != "--"; ++word) {
    const std::string value = word->substr(word->find('=') + 1);
    const std::string first = value.substr(0, value.rfind(':'));
    const std::string second = value.substr(value.rfind(':') + 1);
    if (word->starts_with("--key-file=")) wish.secret_key = read_file(value);
    if (word->starts_with("--into=")) wish.folder = value;
    if (word->starts_with("--digest=")) wish.digests[first] = second;
    if (word->starts_with("--from="))
      wish.replicas.push_back({first, static_cast<int>(std::strtol(second.c_str(), nullptr, 10))});
  }
  // A container that was restarted has it already.
  if (::access(wish.folder.c_str(), F_OK) != 0) {
    make_private_folder(wish.folder.substr(0, wish.folder.rfind('/')));
    const auto until_terminated = []() -> Task<> { co_await Signals{SIGTERM}.next(); };
    if (!Loop().run(run_until(fetch(wish), until_terminated()))) return 128 + SIGTERM;
  }
  if (word == arguments.end()) return 0;
  std::vector<char*> argv;
  while (++word != arguments.end()) argv.push_back(word->data());
  argv.push_back(nullptr);
  ::execv(argv.front(), argv.data());
  throw_errno("cannot start the coordinator");
}

}  // namespace muster::agent
