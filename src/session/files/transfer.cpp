#include "session/files/transfer.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "agent/files/content.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using agent::Entry;

/// Takes out what must not be made on this machine, and gives the rest harmless modes. `root` is the root's name.
Downloaded make_safe(std::vector<Entry>& entries, const std::string& root) {
  Downloaded result;
  std::erase_if(entries, [&](Entry& entry) {
    const bool is_link = entry.type == Entry::Type::link;
    const bool is_safe = entry.type == Entry::Type::file || entry.type == Entry::Type::folder ||
                         (is_link && entry.path != "." && agent::stays_below(entry.detail));
    if (!is_safe || is_link) (is_safe ? result.links : result.left_out).push_back(agent::path_below(root, entry.path));
    entry.mode = entry.type == Entry::Type::folder ? 0777 : (entry.mode & 0755) | 0600;
    entry.modified = 0;
    return !is_safe;
  });
  return result;
}

Task<Downloaded> receive(AgentClient& agent, agent::Arrival& arrival, agent::Get get, std::string root,
                         std::string local, MakeRoom make_room) {
  const std::unique_ptr<agent::Channel> channel =
      co_await agent.ask(agent::Kind::get, agent::encode(get), agent::large_window);
  auto listing = agent::decode<agent::Listing>(co_await channel->expect(agent::Kind::done));
  std::optional<Duration> age;
  for (const Entry& entry : listing.entries) {
    if (entry.type == Entry::Type::file)
      age = std::min<Duration>(age.value_or(Duration::max()), (listing.time - entry.modified) * 1ns);
  }
  Downloaded result = make_safe(listing.entries, root);
  result.age = age;
  if (listing.entries.empty()) throw Error("it is neither a file nor a folder");
  if (make_room) {
    std::vector<Taken> taken;
    taken.reserve(listing.entries.size());
    for (const Entry& entry : listing.entries)
      taken.push_back({agent::path_below(local, entry.path), entry.type == Entry::Type::folder});
    co_await make_room(std::move(taken));
  }
  co_await arrival.begin(std::move(local), std::move(listing.entries), false);
  co_await arrival.receive(*channel, {agent::Kind::bytes});
  co_await arrival.commit();
  co_return result;
}

}  // namespace

std::string last_step(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return std::filesystem::path(path).filename();
}

Task<std::string> read_from(AgentClient& agent, std::string path) {
  const auto channel = co_await agent.ask(agent::Kind::get, agent::encode(agent::Get{path}), agent::large_window);
  co_await channel->expect(agent::Kind::done);
  std::string content;
  for (agent::Message message; (message = co_await channel->receive()).kind != agent::Kind::end;) {
    if (message.kind != agent::Kind::bytes) throw Error(message.body);
    // An empty run of bytes ends the file, and only its checksum follows.
    agent::Reader reader(message.body);
    for (std::string_view bytes; !reader.at_end() && !(bytes = reader.next<std::string_view>()).empty();)
      content += bytes;
  }
  co_return content;
}

Task<Downloaded> download(AgentClient& agent, std::string folder, std::vector<std::string> names, std::string local,
                          MakeRoom make_room) {
  const bool is_one = names.size() == 1;
  const std::string remote = is_one ? (std::filesystem::path(folder) / names.front()).string() : folder;
  if (is_one && names.front().empty()) throw InputError("name the file or folder to copy, instead of " + remote);
  agent::Arrival arrival;
  try {
    co_return co_await finally(receive(agent, arrival, {remote, is_one ? std::vector<std::string>() : names},
                                       is_one ? "./" + names.front() : ".", std::move(local), std::move(make_room)),
                               arrival.clean_up(), 1min);
  } catch (const CausedError& error) {
    throw Error(fmt::format("the copy from {} {}", remote, error.what()));
  } catch (const Error& error) {
    throw Error(fmt::format("the copy from {} failed: {}", remote, error.what()));
  }
}

}  // namespace muster
