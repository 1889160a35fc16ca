#include "session/files/checksums.hpp"

#include <algorithm>
#include <filesystem>

#include "agent/files/tree.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

constexpr std::size_t most_cached_files = 64;
constexpr std::size_t largest_cached_file = std::size_t{1} << 30;
/// Some file systems keep times only this exactly, so a file that has changed since may change again without a sign.
constexpr std::int64_t coarsest_seconds = 2;

/// An editor or `touch` can keep a file's size and its time of modification, but not the time of its last change.
struct Stamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t modified = 0;
  std::int64_t changed = 0;
};

std::string stamp_of(const struct stat& status) {
  const auto nanoseconds = [](timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  return agent::encode(
      Stamp{status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)});
}

}  // namespace

KnownChecksums::KnownChecksums(std::string file) : file_(std::move(file)), began_(::time(nullptr)) {
  try {
    earlier_ = read_file(file_, largest_cached_file);
  } catch (const Error&) {
    return;
  }
  constexpr std::size_t each = sizeof(Stamp) + agent::Checksum::size;
  known_.reserve(earlier_.size() / each);
  for (std::string_view rest = earlier_; rest.size() >= each; rest.remove_prefix(each))
    known_.emplace(rest.substr(0, sizeof(Stamp)), rest.substr(sizeof(Stamp), agent::Checksum::size));
}

std::string KnownChecksums::find(const struct stat& status) const {
  const auto found = known_.find(stamp_of(status));
  return found == known_.end() ? "" : std::string(found->second);
}

void KnownChecksums::note(const struct stat& status, const std::string& checksum) {
  if (status.st_ctim.tv_sec + coarsest_seconds < began_) noted_.append(stamp_of(status)).append(checksum);
}

void KnownChecksums::save() const {
  if (noted_ != earlier_) write_to_cache(file_, noted_);
}

void write_to_cache(const std::string& path, std::string_view content) noexcept try {
  const fs::path folder = fs::path(path).parent_path();
  make_private_folder(folder);
  replace_file(path, content);
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    files.emplace_back(entry.last_write_time(), entry.path());
  std::sort(files.rbegin(), files.rend());
  for (std::size_t at = most_cached_files; at < files.size(); ++at) fs::remove(files[at].second);
} catch (const std::exception& error) {
  trace(std::string("a later run has more to do: ") + error.what());
}

}  // namespace muster
