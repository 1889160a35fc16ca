#pragma once

#include <map>
#include <set>

#include "runtime/stream.hpp"
#include "session/files/package.hpp"

namespace muster {

/// Tells when a file may have been saved in the folders of some code.
class Watcher {
 public:
  /// Throws `Error`, as all its calls do, if the kernel allows no more watches.
  Watcher();

  /// Adds the folders of a package that was made from `path`.
  Task<> watch(std::string path, Package package);
  /// Returns once something has been saved, moved or removed, and the editor has finished. It may be cancelled.
  Task<> until_saved();

 private:
  /// Whether one of these events of inotify counts.
  bool take(std::string_view events);

  AsyncFd events_;
  /// By the numbers of their watches.
  std::map<int, std::string> folders_;
  std::set<std::string> watched_;
  bool is_stale_ = false;
};

}  // namespace muster
