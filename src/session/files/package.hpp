#pragma once

// Files and folders, made ready to be sent any number of times. These calls block, and throw `Error`.

#include <memory>
#include <string>
#include <vector>

#include "agent/files/tree.hpp"

namespace muster {

struct Contents {
  /// Each file has its checksum. Devices and the like are left out.
  std::vector<agent::Entry> entries;
  /// Gives the bytes of the file that has this number among the entries. It may be called from any thread.
  std::function<agent::Slice(std::size_t)> open;
  /// It is the same for two packages only if they hold the same.
  std::string checksum;
  /// Its relative links whose targets it does not hold, so that they will lead nowhere once it is delivered.
  std::vector<std::string> loose_links;
};
using Package = std::shared_ptr<const Contents>;

/// The files are not copied, so they must not change while the package is in use.
Package pack(const std::string& path);
/// One file that is open, and need not have a name any more.
Package pack(Fd file, std::uint32_t mode);

/// Keeps packages as they were when they were packed, whatever happens to their files later. All of them share one
/// nameless file in `$TMPDIR`, in which each gives its space back once it is no longer used. Copies of a depot share
/// that file too, and may be used from any thread.
class Depot {
 public:
  Depot();
  [[nodiscard]] Package keep(const std::string& path) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace muster
