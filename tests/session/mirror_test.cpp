#include "session/files/mirror.hpp"

#include "session/files/checksums.hpp"
#include "support/support.hpp"

namespace muster {
namespace {
using agent::Entry;

/// A path that ends in a slash is a folder's, and a file's content may follow an equals sign.
std::vector<Entry> tree(const Texts& items) {
  std::vector<Entry> entries;
  for (const std::string& item : items) {
    const bool is_folder = item.ends_with('/');
    entries.push_back({.type = is_folder ? Entry::Type::folder : Entry::Type::file,
                       .path = item.substr(0, is_folder ? item.size() - 1 : item.find('=')),
                       .detail = is_folder ? "" : item});
  }
  return entries;
}

}  // namespace

TEST_CASE("only a changed file is sent, with the folders that lead to it") {
  const Changes changes =
      changes_between(tree({"code/", "code/a/", "code/a/x=1", "code/a/y=1", "code/b/", "code/b/z=1"}),
                      tree({"code/", "code/a/", "code/a/x=1", "code/a/y=2", "code/b/", "code/b/z=1"}));
  CHECK(changes.sent == std::vector<std::size_t>{0, 1, 3});
  CHECK(changes.removed.empty());
  CHECK(changes.are_paths_the_same);
}

TEST_CASE("what has gone is removed before its folder, and so is Python's cache of it") {
  const Changes changes =
      changes_between(tree({"code/", "code/a/", "code/a/x.py", "code/b/", "code/b/y"}), tree({"code/", "code/b"}));
  CHECK(changes.removed == Texts{"code/a/__pycache__/", "code/b/y", "code/a/x.py", "code/a", "code/b/"});
  CHECK(!changes.are_paths_the_same);
}

TEST_CASE("a checksum is known only for a file that cannot have changed") {
  const TemporaryFolder folder;
  struct stat old{};
  old.st_ino = 1;
  struct stat recent = old;
  recent.st_ctim.tv_sec = ::time(nullptr);
  const std::string checksum = agent::Checksum::of("content");
  KnownChecksums first(folder.path + "/sums");
  for (const struct stat& each : {old, recent}) first.note(each, checksum);
  first.save();

  const KnownChecksums second(folder.path + "/sums");
  CHECK(second.find(old) == checksum);
  CHECK(second.find(recent).empty());
  old.st_ctim.tv_nsec = 1;
  CHECK(second.find(old).empty());
}

}  // namespace muster
