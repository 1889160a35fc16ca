#include "jobs/submit/archive.hpp"

#include <archive.h>
#include <archive_entry.h>

#include "support/support.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

struct Item {
  std::string name;
  std::string symlink;
  std::string hardlink;
};

Fd tar_of(const std::vector<Item>& items) {
  Fd file = open_scratch_file();
  archive* tar = archive_write_new();
  archive_write_set_format_gnutar(tar);
  archive_write_open_fd(tar, file.get());
  for (const Item& item : items) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, item.name.c_str());
    archive_entry_set_mode(entry, (item.symlink.empty() ? AE_IFREG : AE_IFLNK) | 0644);
    if (!item.symlink.empty()) archive_entry_set_symlink(entry, item.symlink.c_str());
    if (!item.hardlink.empty()) archive_entry_set_hardlink(entry, item.hardlink.c_str());
    archive_write_header(tar, entry);
    archive_entry_free(entry);
  }
  archive_write_free(tar);
  return file;
}

}  // namespace

TEST_CASE("an archive that names a path outside its target writes nothing") {
  const TemporaryFolder folder;
  for (const Item& bad : {Item{"out/../escaped"},
                          {"../escaped"},
                          {folder.path + "/escaped"},
                          {"other"},
                          {.name = "out/link", .hardlink = "../escaped"}}) {
    CHECK_THROWS_AS(unpack(tar_of({{"out/good"}, bad}).get(), "out", folder.path + "/target"), Error);
    CHECK(fs::is_empty(folder.path));
  }
}

TEST_CASE("an archive cannot write through a link that leads outside") {
  const TemporaryFolder folder;
  const TemporaryFolder outside;
  const Fd tar =
      tar_of({{"out/abs", outside.path}, {"out/abs/a"}, {"out/up", "../.."}, {"out/up/b"}, {"out/in", "abs"}});
  CHECK(unpack(tar.get(), "out", folder.path + "/target").left_out == Texts{"out/abs", "out/up"});
  CHECK(fs::is_empty(outside.path));
  CHECK_FALSE(fs::exists(folder.path + "/b"));
  CHECK(fs::read_symlink(folder.path + "/target/in") == "abs");
}

}  // namespace muster
