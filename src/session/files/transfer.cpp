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
                         std::string local) {
  const std::unique_ptr<agent::Channel> channel =
      co_await agent.ask(agent::Kind::get, agent::encode(get), agent::large_window);
  auto listing = agent::decode<agent::Listing>(co_await channel->expect(agent::Kind::done));
  Downloaded result = make_safe(listing.entries, root);
  if (listing.entries.empty()) throw Error("it is neither a file nor a folder");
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

Task<Downloaded> download(AgentClient& agent, std::string folder, std::vector<std::string> names, std::string local) {
  const bool is_one = names.size() == 1;
  const std::string remote = is_one ? (std::filesystem::path(folder) / names.front()).string() : folder;
  if (is_one && names.front().empty()) throw InputError("name the file or folder to copy, instead of " + remote);
  agent::Arrival arrival;
  try {
    co_return co_await finally(receive(agent, arrival, {remote, is_one ? std::vector<std::string>() : names},
                                       is_one ? "./" + names.front() : ".", std::move(local)),
                               arrival.clean_up(), 1min);
  } catch (const CausedError& error) {
    throw Error(fmt::format("the copy from {} {}", remote, error.what()));
  } catch (const Error& error) {
    throw Error(fmt::format("the copy from {} failed: {}", remote, error.what()));
  }
}

}  // namespace muster
