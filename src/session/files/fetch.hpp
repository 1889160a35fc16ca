#pragma once

// Copies files out of a replica, with their patterns and links. The far side also needs `readlink`. Failures throw
// `Error`.

#include <functional>
#include <string>
#include <vector>

#include "process/process.hpp"

namespace muster {

/// Something that exists in a replica.
struct Found {
  /// As it was asked for, or as a pattern has matched it.
  std::string path;
  /// Where it is once all links are followed. It is empty for a link that leads nowhere.
  std::string real_path;
  bool is_link = false;
};

/// A path or a shell pattern below a folder. Only the pattern is expanded, and only if nothing has that very name.
struct Wanted {
  std::string folder;
  std::string pattern;
  bool expands = true;
};

/// Gives what there is for each of `wanted`, in the same order.
Task<std::vector<std::vector<Found>>> find_in(Launcher& launcher, std::vector<Wanted> wanted);

class Fetcher {
 public:
  /// A link is followed only if it leads into one of the real paths `bounds`. `notice` hears of each one that is not,
  /// and of each that leads nowhere. The launcher must outlive this.
  Fetcher(Launcher& launcher, std::vector<std::string> bounds, std::function<void(const std::string&)> notice)
      : launcher_(launcher), bounds_(std::move(bounds)), notice_(std::move(notice)) {}

  /// Copies each file or folder to the path on this machine that is paired with it.
  Task<> fetch(std::vector<std::pair<Found, std::string>> all);

 private:
  /// `outer` has the folders whose links have led here.
  Task<> fetch_from(std::string folder, std::vector<std::string> names, std::string local,
                    std::vector<std::string> outer);
  [[nodiscard]] bool is_in_bounds(const std::string& real_path) const;

  Launcher& launcher_;
  std::vector<std::string> bounds_;
  std::function<void(const std::string&)> notice_;
};

}  // namespace muster
