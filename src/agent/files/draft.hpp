#pragma once

#include "agent/files/tree.hpp"

namespace muster::agent {

/// A tree on its way to `target`. What is new lies under hidden names until `commit`, and is removed if that never
/// comes. A folder that exists already is added to. The entries need not be trusted, since none can lead outside the
/// tree or through one of its links. These calls block, and throw `Error`.
class Draft {
 public:
  /// With `follows_links`, a link to a folder that was there before counts as that folder.
  Draft(const std::string& target, std::vector<Entry> entries, bool follows_links);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// The numbers of the entries whose content it needs. A file that is there with the same checksum is not among them.
  [[nodiscard]] const std::vector<std::uint32_t>& lacking() const noexcept { return lacking_; }
  [[nodiscard]] const Entry& entry(std::uint32_t number) const { return entries_.at(number); }

  /// Takes the next message of a `ContentReader` that reads the lacking files.
  void write(std::string_view message);
  /// Forgets what was written, so that the content can come from somewhere else.
  void rewind();
  void commit();

 private:
  struct Place {
    std::string path;
    /// It lies under a hidden name, or in a folder that does.
    bool is_hidden = false;
  };

  Place prepare(std::uint32_t number, Place place, bool follows_links);
  void finish_file(std::string_view checksum);
  void discard() noexcept;

  std::vector<Entry> entries_;
  std::string token_;
  std::vector<std::uint32_t> lacking_;
  /// Where each of the lacking files is written.
  std::vector<std::string> paths_;
  /// The files that are there already, with their entries' numbers.
  std::vector<std::pair<std::string, std::uint32_t>> unchanged_;
  /// Hidden names, with the names that they are to get.
  std::vector<std::pair<std::string, std::string>> renames_;
  std::size_t written_ = 0;
  Fd file_;
  std::unique_ptr<Checksum> checksum_ = std::make_unique<Checksum>();
};

}  // namespace muster::agent
