#include "jobs/project/watcher.hpp"

#include <fnmatch.h>
#include <sys/inotify.h>

#include <cstring>
#include <filesystem>

#include "runtime/worker.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// A file that is only being written to, such as a log, has not been saved.
constexpr unsigned wanted_events = IN_CLOSE_WRITE | IN_MOVE | IN_CREATE | IN_DELETE | IN_ATTRIB | IN_ONLYDIR;
/// An editor saves in several steps. A checkout that goes on for longer than the second is not waited for.
constexpr Duration quiet_time = 10ms;
constexpr Duration longest_burst = 1s;

Fd new_inotify() {
  Fd events(::inotify_init1(IN_CLOEXEC));
  if (!events) throw_errno("cannot watch for saved files");
  return events;
}

/// vim, Emacs and JetBrains' editors keep such files beside the one that is being edited.
bool is_editors_own(const char* name) {
  const auto patterns = {".*.sw?", "*~", ".#*", "#*#", "4913", "*___jb_*___", "__pycache__"};
  return std::any_of(patterns.begin(), patterns.end(), [&](const char* each) { return ::fnmatch(each, name, 0) == 0; });
}

}  // namespace

Watcher::Watcher() : events_(new_inotify()) {}

Task<> Watcher::watch(std::string path, Package package) {
  const auto add = [path, package, known = watched_, events = events_.get()] {
    std::error_code absent;
    const std::filesystem::path root = std::filesystem::canonical(path, absent);
    std::map<int, std::string> added;
    for (const agent::Entry& entry : package->entries) {
      const bool is_folder = entry.type == agent::Entry::Type::folder;
      if (!is_folder && entry.path != ".") continue;
      const std::string folder = is_folder ? agent::path_below(root, entry.path) : root.parent_path().string();
      if (known.contains(folder)) continue;
      const int number = ::inotify_add_watch(events, folder.c_str(), wanted_events);
      if (number < 0 && errno == ENOSPC)
        throw Error("there are too many folders to watch; ignore some, or raise fs.inotify.max_user_watches");
      if (number >= 0) added[number] = folder;
    }
    return added;
  };
  // It is shielded, since it uses this watcher's descriptor.
  for (const auto& [number, folder] : co_await shield(run_blocking(add))) {
    watched_.insert(folders_[number] = folder);
    // Something may have been saved there before the watch began.
    is_stale_ = true;
  }
}

bool Watcher::take(std::string_view events) {
  bool counts = false;
  for (inotify_event event{}; events.size() >= sizeof(event); events.remove_prefix(sizeof(event) + event.len)) {
    std::memcpy(&event, events.data(), sizeof(event));
    const std::string name = event.len == 0 ? "" : std::string(events.substr(sizeof(event), event.len)).c_str();
    if (is_editors_own(name.c_str())) continue;
    counts = true;
    if ((event.mask & IN_ISDIR) == 0 || !folders_.contains(event.wd)) continue;
    const std::string folder = folders_.at(event.wd) + "/" + name;
    // A folder that comes back under this name is another one. An empty one is in no package, so it is watched now.
    watched_.erase(folder);
    watched_.erase(watched_.lower_bound(folder + '/'), watched_.lower_bound(folder + static_cast<char>('/' + 1)));
    if ((event.mask & IN_CREATE) == 0) continue;
    if (const int number = ::inotify_add_watch(events_.get(), folder.c_str(), wanted_events); number >= 0)
      folders_[number] = folder;
  }
  return counts;
}

Task<> Watcher::until_saved() {
  while (!is_stale_) is_stale_ = take(co_await events_.read());
  const TimePoint limit = now() + longest_burst;
  while (const auto events = co_await with_deadline(std::min(now() + quiet_time, limit), events_.read())) {
    take(*events);
    if (now() >= limit) break;
  }
  is_stale_ = false;
}

}  // namespace muster
