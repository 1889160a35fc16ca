#include "session/files/fetch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "runtime/text.hpp"
#include "runtime/worker.hpp"
#include "session/files/transfer.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

bool is_within(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder.ends_with('/') ? folder : folder + "/");
}

std::string normal(const std::string& path) {
  const fs::path plain = (fs::path(path) / "").lexically_normal();
  return plain == plain.root_path() ? plain : plain.parent_path();
}

/// Makes `link` lead to `target` by a relative path. It blocks.
void link_to(const std::string& link, const std::string& target) try {
  fs::remove(link);
  fs::create_symlink(fs::relative(target, fs::path(link).parent_path()), link);
} catch (const fs::filesystem_error& error) {
  throw Error("cannot write " + link + ": " + error.code().message());
}

}  // namespace

Task<std::vector<std::vector<Found>>> find_in(AgentClient& agent, std::vector<Wanted> wanted) {
  if (wanted.empty()) co_return std::vector<std::vector<Found>>();
  try {
    const auto channel = co_await agent.ask(agent::Kind::find, agent::encode(agent::Search{wanted}));
    auto findings = agent::decode<agent::Findings>(co_await channel->expect(agent::Kind::done));
    findings.found.resize(wanted.size());
    co_return std::move(findings.found);
  } catch (const CausedError& error) {
    const std::string advice = hint(error.cause);
    throw CausedError(error.cause,
                      fmt::format("the search for the files {}{}{}", error.what(), advice.empty() ? "" : "; ", advice));
  }
}

bool Fetcher::is_in_bounds(const std::string& real_path) const {
  return std::any_of(bounds_.begin(), bounds_.end(),
                     [&](const std::string& bound) { return is_within(real_path, bound); });
}

Task<> Fetcher::fetch(std::vector<std::pair<Found, std::string>> all) {
  age.reset();
  // What keeps its name, from one folder into one folder, can travel together.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> together;
  for (const auto& [found, local] : all) {
    const fs::path real = found.real_path;
    if (real.empty()) {
      notice_(fmt::format("left out {}, a link that leads nowhere", found.path));
    } else if (found.is_link && !is_in_bounds(real)) {
      notice_(fmt::format("left out {}, a link that leads outside, to {}", found.path, found.real_path));
    } else if (real.filename() == fs::path(local).filename()) {
      together[{real.parent_path(), fs::path(local).parent_path()}].push_back(real.filename());
    } else {
      co_await fetch_from(real.parent_path(), {real.filename()}, local, {});
    }
  }
  for (auto& [folders, names] : together) {
    const fs::path local = folders.second.empty() ? "." : folders.second;
    co_await fetch_from(folders.first, names, names.size() == 1 ? local / names.front() : local, {});
  }
}

/// With one name, `local` is its copy, and with several it is the folder that gets them.
Task<> Fetcher::fetch_from(std::string folder, std::vector<std::string> names, std::string local,
                           std::vector<std::string> outer) {
  const Downloaded downloaded = co_await download(agent_, folder, names, local, make_room_);
  if (downloaded.age) age = std::min(age.value_or(Duration::max()), *downloaded.age);
  const std::string root = normal(names.size() == 1 ? folder + "/" + names.front() : folder);
  const auto copy_of = [&](const std::string& remote) {
    return normal(local / fs::path(remote).lexically_relative(root));
  };
  std::vector<std::string> copied;
  copied.reserve(names.size());
  for (const std::string& name : names) copied.push_back(normal(fs::path(folder) / name));
  outer.insert(outer.end(), copied.begin(), copied.end());

  std::vector<Wanted> wanted;
  wanted.reserve(downloaded.left_out.size());
  for (const std::string& entry : downloaded.left_out) wanted.push_back({folder, entry, false});
  const std::vector<std::vector<Found>> found = co_await find_in(agent_, wanted);
  for (std::size_t at = 0; at < found.size(); ++at) {
    const std::string& entry = downloaded.left_out[at];
    const std::string place = copy_of(normal(fs::path(folder) / entry));
    const Found link = found[at].empty() ? Found{} : found[at].front();
    const std::string& real = link.real_path;
    if (!link.is_link) {
      notice_(fmt::format("left out {}, which is neither a file nor a folder", entry));
    } else if (real.empty()) {
      notice_(fmt::format("left out {}, a link that leads nowhere", entry));
    } else if (std::any_of(copied.begin(), copied.end(),
                           [&](const std::string& each) { return is_within(real, each); })) {
      if (make_room_) co_await make_room_({{place}});
      co_await run_blocking([place, target = copy_of(real)] { link_to(place, target); });
    } else if (!is_in_bounds(real)) {
      notice_(fmt::format("left out {}, a link that leads outside, to {}", entry, real));
    } else if (std::any_of(outer.begin(), outer.end(),
                           [&](const std::string& each) { return is_within(each, real); })) {
      notice_(fmt::format("left out {}, a link to a folder that holds it", entry));
    } else {
      co_await fetch_from(fs::path(real).parent_path(), {fs::path(real).filename()}, place, outer);
    }
  }

  std::map<std::string, std::string> links;
  for (const std::string& entry : downloaded.links) links[entry] = copy_of(normal(fs::path(folder) / entry));
  if (links.empty()) co_return;
  const auto dangling = co_await run_blocking([links]() mutable {
    std::error_code absent;
    std::erase_if(links, [&](const auto& entry) { return fs::exists(entry.second, absent); });
    return links;
  });
  for (const auto& entry : dangling) notice_(fmt::format("the copy of the link {} leads nowhere", entry.first));
}

}  // namespace muster
