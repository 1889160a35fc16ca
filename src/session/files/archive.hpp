#pragma once

// Tar files and checksums. These calls block.

#include <cstddef>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "runtime/file.hpp"

namespace muster {

/// A file's bytes, or a folder as a tar file, ready to be sent any number of times.
struct Package {
  /// It is the `size` bytes of this file that begin at `offset`.
  std::shared_ptr<Fd> file;
  std::size_t offset = 0;
  std::size_t size = 0;
  std::string sha256;
  bool is_folder = false;
  unsigned mode = 0;
  /// The paths within it, where `.` is the file or folder itself.
  std::shared_ptr<const std::set<std::string>> entries;
  /// Its relative links whose targets it does not hold, so that they will lead nowhere once it is delivered.
  std::vector<std::string> loose_links;
};

/// A file is not copied, so it must not change while the package is in use.
Package pack(const std::string& path);

/// Keeps packages as they were when they were packed, whatever happens to their files later. All of them share one
/// nameless file in `$TMPDIR`, in which each gives its space back once it is no longer used. Copies of a spool share
/// that file too, and may be used from any thread.
class Spool {
 public:
  Spool();
  [[nodiscard]] Package keep(const std::string& path) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

/// Sums all that the file has from `offset` on.
std::string sha256_of(int file, std::size_t offset = 0);

/// Entries go by the names that they have in the tar file.
struct Unpacked {
  /// Devices, and links that could lead outside.
  std::vector<std::string> left_out;
  /// The links that were made.
  std::vector<std::string> links;
};

/// Unpacks the entry `root` of an untrusted tar file, and all below it, as `target`. An existing folder is added to.
/// Each file appears whole or not at all. An entry outside `root` is an error, and then nothing is written.
Unpacked unpack(int tar_file, const std::string& root, const std::string& target);

}  // namespace muster
