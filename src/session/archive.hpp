#pragma once

// Tar files and checksums. These calls block.

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "runtime/file.hpp"

namespace muster {

/// A file's bytes, or a folder as a tar file, ready to be sent any number of times.
struct Package {
  std::shared_ptr<Fd> file;
  std::size_t size = 0;
  std::string sha256;
  bool is_folder = false;
  unsigned mode = 0;
};

Package pack(const std::string& path);
std::string sha256_of(int file);

/// Unpacks the entry `root` of an untrusted tar file, and all below it, as `target`. An existing folder is added to.
/// Each file appears whole or not at all. An entry outside `root` is an error, and then nothing is written.
/// Returns the entries that it left out: devices, and links that could lead outside.
std::vector<std::string> unpack(int tar_file, const std::string& root, const std::string& target);

}  // namespace muster
