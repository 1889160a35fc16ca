#include "agent/files/draft.hpp"

#include "session/files/package.hpp"
#include "support/support.hpp"

namespace muster::agent {
namespace {
namespace fs = std::filesystem;
using Type = Entry::Type;

void fill(Draft& draft, const Package& package) {
  ContentReader reader(draft.lacking().size(), [&](std::size_t at) { return package->open(draft.lacking()[at]); });
  for (std::string message; !(message = reader.next()).empty();) draft.write(message);
}

}  // namespace

TEST_CASE("a list of files that leads outside its target writes nothing") {
  const TemporaryFolder folder;
  const TemporaryFolder outside;
  const Entry root{Type::folder, "."};
  const Entry link{.type = Type::link, .path = "link", .detail = outside.path};
  for (const std::string& path : Texts{"../escaped", "..", "link/file", outside.path + "/file", "a/../../b", "", "."}) {
    CAPTURE(path);
    CHECK_THROWS_AS(Draft(folder.path + "/target", {root, link, {Type::folder, "a"}, {Type::folder, path}}, false),
                    Error);
    CHECK(fs::is_empty(folder.path));
    CHECK(fs::is_empty(outside.path));
  }
}

TEST_CASE("a draft asks only for what differs, and changes nothing before it is committed") {
  const TemporaryFolder from;
  const TemporaryFolder to;
  for (const std::string& folder : {from.path, to.path}) {
    fs::create_directory(folder + "/deep");
    replace_file(folder + "/deep/same", "same");
    replace_file(folder + "/edited", folder == from.path ? "new" : "old");
  }
  replace_file(from.path + "/empty", "");
  replace_file(to.path + "/own", "own");
  const Package package = pack(from.path);
  for (const bool commits : {false, true}) {
    {
      Draft draft(to.path, package->entries, true);
      Texts lacking;
      for (const std::uint32_t number : draft.lacking()) lacking.push_back(draft.entry(number).path);
      CHECK(lacking == Texts{"edited", "empty"});
      fill(draft, package);
      if (commits) draft.commit();
    }
    CHECK(read_file(to.path + "/edited") == (commits ? "new" : "old"));
    CHECK(scan(to.path).size() == (commits ? 6 : 5));
  }
}

TEST_CASE("a file that has changed since it was listed is refused") {
  const TemporaryFolder folder;
  replace_file(folder.path + "/from", "first");
  const Package package = pack(folder.path + "/from");
  replace_file(folder.path + "/from", "other");
  Draft draft(folder.path + "/to", package->entries, true);
  CHECK_THROWS_WITH(fill(draft, package), doctest::Contains("checksum differs"));
  draft.rewind();
  replace_file(folder.path + "/from", "first");
  fill(draft, package);
  draft.commit();
  CHECK(read_file(folder.path + "/to") == "first");
}

}  // namespace muster::agent
