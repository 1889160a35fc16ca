#include "agent/program/transfers.hpp"

#include <sys/stat.h>

#include "agent/files/content.hpp"
#include "agent/program/sockets.hpp"
#include "agent/protocol/handshake.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

/// If another agent sends nothing for this long, the content is got in some other way.
constexpr Duration peer_patience = 20s;

Task<> send_files(Channel& channel, std::string root, std::vector<std::string> paths) {
  const std::size_t count = paths.size();
  return send_content(channel, std::make_shared<ContentReader>(
                                   count, [root = std::move(root), paths = std::move(paths)](std::size_t number) {
                                     return whole_file(path_below(root, paths[number]));
                                   }));
}

/// `if_it_fails` changes once the other agent has answered.
Task<> pull(Arrival& arrival, Source source, Kind& if_it_fails) {
  AsyncFd socket(co_await dial(source.address));
  Wire wire(socket);
  if (!co_await with_timeout(peer_patience, introduce(wire, source.secret_key, source.identity)))
    throw Error("the other agent does not answer");
  if_it_fails = Kind::not_pulled;
  Link link(Link::Side::client);
  const std::unique_ptr<Channel> channel = link.open(large_window);
  Take take;
  for (const std::uint32_t number : arrival.draft().lacking()) take.paths.push_back(arrival.draft().entry(number).path);
  co_await channel->send(Kind::take, encode(take));
  co_await race(arrival.receive(*channel, {Kind::bytes}, peer_patience), link.carry(wire, 0));
}

Task<> receive(Channel& channel, Arrival& arrival, Put put) {
  const auto is_folder = [path = put.target] {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
  };
  if (!put.name_inside.empty() && co_await run_blocking(is_folder)) put.target += "/" + put.name_inside;
  if (!put.removed.empty() || !put.pruned.empty()) co_await shield(run_blocking([&put] { clear_the_way(put); }));
  co_await arrival.begin(put.target, std::move(put.entries), true);
  co_await channel.send(Kind::done, encode(Lacking{put.target, arrival.draft().lacking()}));
  while (true) {
    Message message = co_await channel.receive();
    if (message.kind != Kind::pull) {
      co_await arrival.receive(channel, std::move(message));
      break;
    }
    Kind failure = Kind::not_reached;
    std::string problem;
    try {
      co_await pull(arrival, decode<Source>(message.body), failure);
      break;
    } catch (const Error& error) {
      problem = error.what();
    }
    co_await arrival.rewind();
    co_await channel.send(failure, problem);
  }
  co_await arrival.commit();
  co_await channel.send(Kind::done);
}

}  // namespace

Task<> serve_find(Channel& channel, Search search) {
  std::string answer = co_await run_blocking([search = std::move(search)] {
    Findings findings;
    for (const Wanted& wanted : search.wanted) findings.found.push_back(find(wanted));
    return encode(findings);
  });
  co_await channel.send(Kind::done, std::move(answer));
}

Task<> serve_get(Channel& channel, Get get) {
  const Listing listing{co_await run_blocking([get] { return scan(get.root, get.only); }),
                        std::chrono::system_clock::now().time_since_epoch() / 1ns};
  co_await channel.send(Kind::done, encode(listing));
  std::vector<std::string> paths;
  for (const Entry& entry : listing.entries) {
    if (entry.type == Entry::Type::file) paths.push_back(entry.path);
  }
  co_await send_files(channel, get.root, std::move(paths));
}

Task<> serve_put(Channel& channel, Put put) {
  Arrival arrival;
  co_await finally(receive(channel, arrival, std::move(put)), arrival.clean_up(), 1min);
}

Task<> serve_taker(Wire& wire, std::string root) {
  Link link(Link::Side::agent);
  const auto give = [&]() -> Task<> {
    const std::unique_ptr<Channel> channel = co_await link.accept();
    std::string problem;
    try {
      const Message request = co_await channel->receive();
      if (request.kind == Kind::get) co_return co_await serve_get(*channel, {root});
      auto take = decode<Take>(request.body);
      for (const std::string& path : take.paths) {
        if (!stays_below(path)) throw Error(path + " is not on offer");
      }
      co_await send_files(*channel, root, std::move(take.paths));
    } catch (const Error& error) {
      problem = error.what();
    }
    if (!problem.empty()) co_await channel->send(Kind::failed, problem);
  };
  // The taker closes the connection once it has all.
  co_await alongside(link.carry(wire, 0), give());
}

}  // namespace muster::agent
