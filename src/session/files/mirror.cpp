#include "session/files/mirror.hpp"

#include <fmt/core.h>

#include <set>
#include <unordered_map>

#include "agent/child/guard.hpp"
#include "runtime/worker.hpp"
#include "session/files/checksums.hpp"
#include "session/files/fetch.hpp"
#include "session/files/transfer.hpp"

namespace muster {
namespace {
using agent::Entry;
using Entries = std::vector<Entry>;

constexpr std::size_t largest_list = std::size_t{1} << 30;

std::string own(std::string_view name) { return fmt::format("{}/{}", own_folder, name); }
std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }
bool is_folder(const Entry& entry) { return entry.type == Entry::Type::folder; }
Entry folder_at(std::string path) { return {.type = Entry::Type::folder, .path = std::move(path), .mode = 0755}; }

bool are_alike(const Entry& a, const Entry& b) {
  return std::tie(a.type, a.mode, a.modified, a.size, a.detail) ==
         std::tie(b.type, b.mode, b.modified, b.size, b.detail);
}

}  // namespace

Changes changes_between(const Entries& before, const Entries& after) {
  std::unordered_map<std::string_view, const Entry*> old;
  old.reserve(before.size());
  for (const Entry& entry : before) old[entry.path] = &entry;
  Changes changes;
  // Python trusts a compiled file whose source has the same size, and the same time to the second.
  std::set<std::string> caches;
  const auto note = [&](const Entry& entry) {
    if (entry.path.ends_with(".py")) caches.insert(std::string(folder_of(entry.path)) + "__pycache__/");
  };
  std::set<std::string_view> needed_folders;
  for (std::size_t number = after.size(); number-- > 0;) {
    const Entry& entry = after[number];
    const auto earlier = old.extract(entry.path);
    const bool is_same_sort = earlier && is_folder(*earlier.mapped()) == is_folder(entry);
    if (earlier && !is_same_sort) changes.removed.push_back(entry.path + "/");
    changes.are_paths_the_same = changes.are_paths_the_same && is_same_sort;
    if (earlier && are_alike(*earlier.mapped(), entry) &&
        !(is_folder(entry) && needed_folders.contains(entry.path + "/")))
      continue;
    changes.sent.push_back(number);
    needed_folders.insert(folder_of(entry.path));
    note(entry);
  }
  std::reverse(changes.sent.begin(), changes.sent.end());
  // A folder comes after what it holds. What a changed sort removes comes last, so nothing is looked for behind a link.
  std::vector<std::string> gone;
  for (auto entry = before.rbegin(); entry != before.rend(); ++entry) {
    if (!old.contains(entry->path)) continue;
    gone.push_back(entry->path);
    note(*entry);
  }
  changes.are_paths_the_same = changes.are_paths_the_same && gone.empty();
  changes.removed.insert(changes.removed.begin(), gone.begin(), gone.end());
  changes.removed.insert(changes.removed.begin(), caches.begin(), caches.end());
  return changes;
}

/// What the helper threads need.
struct Mirror::Source {
  Package package;
  std::string place;
  std::string cache;
  std::string version;

  [[nodiscard]] std::string list_file(const std::string& of) const { return fmt::format("{}/{}.list", cache, of); }

  /// The package's entries by their paths below the workspace, after those of the folders that lead there.
  [[nodiscard]] Entries entries() const {
    Entries all;
    for (std::size_t end = place.find('/'); end != std::string::npos; end = place.find('/', end + 1))
      all.push_back(folder_at(place.substr(0, end)));
    for (const Entry& entry : package->entries) all.emplace_back(entry).path = agent::path_below(place, entry.path);
    return all;
  }

  [[nodiscard]] std::optional<Entries> list_of(const std::string& earlier) const try {
    return agent::decode<agent::Listing>(read_file(list_file(earlier), largest_list)).entries;
  } catch (const Error&) {
    return std::nullopt;
  }

  /// `mark` is the workspace's present one. That goes first, so a transfer that is cut short leaves none.
  [[nodiscard]] Update update_from(const Entries& before, const std::string& mark) const {
    const agent::Listing now{entries()};
    write_to_cache(list_file(version), agent::encode(now));
    Changes changes = changes_between(before, now.entries);
    if (!mark.empty()) changes.removed.insert(changes.removed.begin(), mark);

    // An agent gives the entries their names from the last to the first, so the new mark comes only after the code.
    Contents contents{{folder_at("."), folder_at(own_folder), folder_at(own("version-" + version))}};
    const std::size_t first = contents.entries.size();
    for (const std::size_t number : changes.sent) contents.entries.push_back(now.entries[number]);
    Package paths;
    if (!changes.are_paths_the_same) {
      std::string text;
      for (const Entry& entry : now.entries)
        text.append(entry.path).append(is_folder(entry) ? "/" : "").push_back('\0');
      paths = pack(agent::memory_file(text, false), 0644);
      contents.entries.emplace_back(paths->entries.front()).path = own("paths");
    }
    const std::size_t leading = now.entries.size() - package->entries.size();
    contents.open = [code = package, paths, first, leading, sent = std::move(changes.sent)](std::size_t number) {
      return number - first < sent.size() ? code->open(sent[number - first] - leading) : paths->open(0);
    };
    contents.checksum = agent::Checksum::of(agent::encode(contents.entries));
    return {std::make_shared<Contents>(std::move(contents)), std::move(changes.removed)};
  }
};

Mirror::Mirror(Package package, std::string place, std::string cache, bool exact)
    : package_(std::move(package)), is_exact_(exact) {
  const std::string version = hex_encode(agent::Checksum::of(place + package_->checksum));
  source_ = std::make_shared<Source>(package_, std::move(place), std::move(cache), version);
}

/// All that is known of a workspace whose version is not: which paths have been delivered to it.
Task<Entries> Mirror::paths_in(AgentClient& agent, std::string workspace) {
  const std::string text = co_await read_from(agent, workspace + "/" + own("paths"));
  Entries entries;
  for (std::string& path : split(text, '\0')) {
    const bool was_folder = path.ends_with('/');
    if (was_folder) path.pop_back();
    // No entry has the mode 0, so each of these counts as changed.
    if (!path.empty()) entries.push_back({was_folder ? Entry::Type::folder : Entry::Type::other, std::move(path)});
  }
  co_return entries;
}

Task<> Mirror::send(Courier& courier, std::shared_ptr<AgentClient> agent, std::string workspace, Tally* tally) {
  const auto found = co_await find_in(*agent, {{workspace, own("version-*")}, {workspace, own("paths")}});
  const std::string mark = found[0].empty() ? "" : found[0].front().path;
  const std::string held = is_exact_ ? "" : mark.substr(mark.rfind('-') + 1);
  if (held == source_->version) co_return;

  Semaphore::Permit permit = co_await preparing_.acquire();
  const bool is_empty = found[1].empty() || is_exact_;
  const std::string key = is_empty ? "none " + mark : held;
  if (!updates_.contains(key)) {
    std::optional<Update> update =
        co_await run_blocking([source = source_, held, mark, is_empty]() -> std::optional<Update> {
          const std::optional<Entries> before = is_empty ? Entries() : source->list_of(held);
          return before ? std::optional(source->update_from(*before, mark)) : std::nullopt;
        });
    if (update) updates_[key] = std::move(*update);
  }
  std::optional<Update> update = updates_.contains(key) ? std::optional(updates_.at(key)) : std::nullopt;
  permit.reset();
  if (!update) {
    update = co_await run_blocking([source = source_, before = co_await paths_in(*agent, workspace), mark] {
      return source->update_from(before, mark);
    });
  }
  const std::string& place = source_->place;
  co_await courier.send(
      std::move(agent), update->package, std::move(workspace),
      {.removed = update->removed, .pruned = is_exact_ ? place.substr(0, place.find('/')) : "", .tally = tally});
}

}  // namespace muster
