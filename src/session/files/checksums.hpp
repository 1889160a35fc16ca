#pragma once

#include <sys/stat.h>

#include <string>
#include <unordered_map>

namespace muster {

/// The checksums that a folder's files had when it was last packed, so that only changed files are read again. These
/// calls block. If its file cannot be read or written, it only knows less.
class KnownChecksums {
 public:
  explicit KnownChecksums(std::string file);

  /// It gives nothing if the file may have changed.
  [[nodiscard]] std::string find(const struct stat& status) const;
  void note(const struct stat& status, const std::string& checksum);
  /// Keeps what has been noted, and forgets the rest.
  void save() const;

 private:
  std::string file_;
  std::string earlier_;
  /// By the files' stamps. Both are parts of `earlier_`.
  std::unordered_map<std::string_view, std::string_view> known_;
  std::string noted_;
  std::int64_t began_;
};

/// Writes a file into a folder that only spares work, and removes the oldest ones there. It never throws.
void write_to_cache(const std::string& path, std::string_view content) noexcept;

}  // namespace muster
