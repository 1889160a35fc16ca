#include "session/files/courier.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "agent/files/content.hpp"
#include "agent/protocol/handshake.hpp"
#include "plan/quantity.hpp"
#include "runtime/at_exit.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using agent::Kind;

/// Less than this is sent faster than it is waited for.
constexpr std::uint64_t worth_passing_on = 64 << 10;
constexpr int takers_at_once = 4;
constexpr int most_failures = 3;
constexpr Duration offer_limit = 10s;

bool can_hold(const AgentClient& agent) { return !agent.address.empty() && agent.welcome().port != 0; }

}  // namespace

std::string Tally::text() const { return format_bytes(std::min(sent, size)) + " of " + format_bytes(size); }

Task<> Courier::send(std::shared_ptr<AgentClient> agent, Package package, std::string remote, Errand errand) {
  if (remote.ends_with('/')) remote += std::exchange(errand.name_inside, {});
  try {
    co_await put(std::move(agent), std::move(package), remote, std::move(errand));
  } catch (const CausedError& error) {
    const std::string advice = hint(error.cause);
    throw CausedError(error.cause,
                      fmt::format("the copy to {} {}{}{}", remote, error.what(), advice.empty() ? "" : "; ", advice));
  } catch (const Error& error) {
    throw Error(fmt::format("the copy to {} failed: {}", remote, error.what()));
  }
}

Task<> Courier::put(std::shared_ptr<AgentClient> agent, Package package, std::string remote, Errand errand) {
  std::string request = co_await run_blocking([=] {
    return agent::encode(agent::Put{remote, errand.name_inside, package->entries, errand.removed, errand.pruned});
  });
  const std::unique_ptr<agent::Channel> channel =
      co_await agent->ask(Kind::put, std::move(request), agent::large_window);
  const auto lacking = agent::decode<agent::Lacking>(co_await channel->expect(Kind::done));
  std::uint64_t size = 0;
  for (const std::uint32_t number : lacking.files) {
    if (number >= package->entries.size() || package->entries[number].type != agent::Entry::Type::file)
      throw Error("the agent asks for a file that there is not");
    size += package->entries[number].size;
  }

  Tally untold;
  Tally& tally = errand.tally != nullptr ? *errand.tally : untold;
  tally = {0, size};

  const bool is_spread = size >= worth_passing_on && !agent->address.empty();
  Spread unshared;
  Spread& spread = is_spread ? spreads_[package->checksum] : unshared;
  const AtExit tell_others([&] {
    spread.pioneers.remove(agent.get());
    changed_.notify();
  });
  if (!is_spread || !co_await pass_on(spread, *channel)) {
    if (can_hold(*agent)) spread.pioneers.push_back(agent.get());
    const auto open = [package, files = lacking.files](std::size_t at) { return package->open(files[at]); };
    const auto send_all = [&]() -> Task<> {
      const auto reader = std::make_shared<agent::ContentReader>(lacking.files.size(), open);
      co_await run_until(agent::send_content(*channel, reader, &tally.sent), channel->until_closed());
    };
    // The agent's own words for a failure come before it closes the channel, and so are heard first.
    co_await alongside(channel->expect(Kind::done), send_all());
  }
  if (can_hold(*agent)) spread.holders.push_back({agent, lacking.target});
}

Task<bool> Courier::pass_on(Spread& spread, agent::Channel& channel) {
  while (spread.failures < most_failures) {
    spread.holders.remove_if(
        [](const Holder& each) { return each.takers == 0 && (each.is_withdrawn || each.agent.expired()); });
    Holder* best = nullptr;
    for (Holder& holder : spread.holders) {
      const std::shared_ptr<AgentClient> agent = holder.agent.lock();
      if (holder.is_withdrawn || !agent || !agent->is_connected() || agent->is_dismissed()) continue;
      if (best == nullptr || holder.takers < best->takers) best = &holder;
    }
    if (best != nullptr && best->takers < takers_at_once) {
      // A holder whose program has changed the files says nothing about the others, or about the network.
      const Kind answer = co_await fetch_from(*best, channel);
      spread.failures = answer == Kind::not_reached ? spread.failures + 1 : 0;
      if (answer == Kind::done) co_return true;
    } else if (best != nullptr ||
               std::any_of(spread.pioneers.begin(), spread.pioneers.end(), std::mem_fn(&AgentClient::is_connected))) {
      // Nobody tells the courier when one of those loses its connection.
      co_await with_timeout(2s, changed_.wait());
    } else {
      break;
    }
  }
  co_return false;
}

Task<Kind> Courier::fetch_from(Holder& holder, agent::Channel& channel) {
  const std::shared_ptr<AgentClient> source = holder.agent.lock();
  ++holder.takers;
  const AtExit leave([&] {
    --holder.takers;
    changed_.notify();
  });
  const std::string key = agent::new_secret_key();
  std::unique_ptr<agent::Channel> offer;
  const auto make_offer = [&]() -> Task<> {
    offer = co_await source->ask(Kind::offer, agent::encode(agent::Offer{holder.root, agent::public_key_of(key)}));
    co_await offer->expect(Kind::done);
  };
  agent::Message answer{Kind::not_reached, "it does not answer"};
  bool is_on_offer = false;
  try {
    is_on_offer = co_await with_timeout(offer_limit, make_offer());
  } catch (const Error& error) {
    answer.body = error.what();
  }
  if (is_on_offer) {
    co_await channel.send(Kind::pull, agent::encode(agent::Source{
                                          {source->address, source->welcome().port}, source->welcome().identity, key}));
    answer = co_await channel.receive();
    if (answer.kind == Kind::done) co_return Kind::done;
    if (answer.kind != Kind::not_pulled && answer.kind != Kind::not_reached) throw Error(answer.body);
  }
  trace(fmt::format("files could not be fetched from the agent at {}: {}", source->address, answer.body));
  holder.is_withdrawn = true;
  co_return answer.kind;
}

Task<> Courier::withdraw(const AgentClient& agent) {
  return changed_.until([this, &agent] {
    int takers = 0;
    for (auto& [checksum, spread] : spreads_) {
      for (Holder& holder : spread.holders) {
        if (holder.agent.lock().get() != &agent) continue;
        holder.is_withdrawn = true;
        takers += holder.takers;
      }
    }
    return takers == 0;
  });
}

}  // namespace muster
