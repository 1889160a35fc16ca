#pragma once

// Reads and clears trees of files. These calls block, and throw `Error`.

#include <sys/stat.h>

#include <functional>
#include <memory>
#include <optional>

#include "agent/protocol/checksum.hpp"
#include "agent/protocol/messages.hpp"
#include "runtime/file.hpp"

namespace muster::agent {

/// The place of an entry's path below `root`.
std::string path_below(const std::string& root, const std::string& path);
/// Whether a relative path cannot leave the folder that it starts in.
bool stays_below(std::string_view path);

/// The entry for one item below `root`, of which `status` is what lstat has said.
Entry entry_for(const std::string& root, std::string path, const struct stat& status);
/// Lists a tree, and follows no link. If `only` has names, the root's other items are left out.
std::vector<Entry> scan(const std::string& root, const std::vector<std::string>& only = {});
std::vector<Found> find(const Wanted& wanted);
/// Removes what `put` names as `removed` and `pruned`.
void clear_the_way(const Put& put);

/// `size` bytes of an open file.
struct Slice {
  std::shared_ptr<Fd> file;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// All that a regular file holds now.
Slice whole_file(const std::string& path);
/// Gives its checksum. `each`, if given, gets the bytes as they are read.
std::string checksum_of(const Slice& slice, const std::function<void(std::string_view)>& each = {});

/// Turns some files into messages for `Draft::write`. Each file is any number of runs of bytes, an empty run, and its
/// checksum.
class ContentReader {
 public:
  /// `open` is called with each number below `count`, in turn.
  ContentReader(std::size_t count, std::function<Slice(std::size_t)> open) : count_(count), open_(std::move(open)) {}

  /// It is empty after the last file.
  std::string next();

 private:
  std::size_t count_;
  std::function<Slice(std::size_t)> open_;
  std::size_t done_ = 0;
  std::optional<Slice> rest_;
  Checksum checksum_;
};

}  // namespace muster::agent
