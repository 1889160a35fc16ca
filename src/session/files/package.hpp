#pragma once

// Files and folders, made ready to be sent any number of times. These calls block, and throw `Error`.

#include <memory>
#include <string>
#include <vector>

#include "agent/files/tree.hpp"
#include "session/files/choice.hpp"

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
  /// When one of its files was last changed in any way, in nanoseconds since 1970.
  std::int64_t changed = 0;
  /// It is set if some files have not been copied yet, and copies those that are still as they were.
  std::function<void()> copy_the_rest;
};
using Package = std::shared_ptr<const Contents>;

std::string about_loose_link(const std::string& link);

/// The files are not copied, so they must not change while the package is in use.
Package pack(const std::string& path, const Chosen& chosen = {});
/// The same list, without reading any file. A chosen path that is gone is left out.
std::vector<agent::Entry> entries_of(const std::string& path, const Chosen& chosen = {});
/// One file that is open, and need not have a name any more.
Package pack(Fd file, std::uint32_t mode);

/// Keeps packages as they were when they were packed, whatever happens to their files later. All of them share one
/// nameless file in `$TMPDIR`, in which each gives its space back once it is no longer used. Copies of a depot share
/// that file too, and may be used from any thread.
class Depot {
 public:
  Depot();
  /// With a `cache`, which is a folder, files that an earlier call has seen as they are now are neither read nor
  /// copied.
  [[nodiscard]] Package keep(const std::string& path, const Chosen& chosen = {}, const std::string& cache = "") const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace muster
