#pragma once

// Tar files, in which folders travel inside a Secret or a ConfigMap. These calls block.

#include <string>
#include <vector>

#include "runtime/file.hpp"
#include "session/files/choice.hpp"

namespace muster {

/// A file as it is, or a folder as a tar file whose root entry is `.`.
struct Parcel {
  bool is_folder = false;
  unsigned mode = 0;
  std::size_t size = 0;
  /// It is empty if `size` is over the limit.
  std::string bytes;
};
Parcel parcel_of(const std::string& path, std::size_t limit, const Chosen& chosen = {});

/// A file without a name, which holds the folder as a tar file whose root entry is `.`.
Fd tar_of(const std::string& folder, const Chosen& chosen = {});

/// Entries go by the names that they have in the tar file.
struct Unpacked {
  /// Devices, and links that could lead outside.
  std::vector<std::string> left_out;
};

/// Unpacks the entry `root` of an untrusted tar file, and all below it, as `target`. An existing folder is added to.
/// Each file appears whole or not at all. An entry outside `root` is an error, and then nothing is written.
Unpacked unpack(int tar_file, const std::string& root, const std::string& target);

}  // namespace muster
