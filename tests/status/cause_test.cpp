#include "status/cause.hpp"

#include <set>

#include "runtime/text.hpp"
#include "support/support.hpp"

namespace muster {

TEST_CASE("each cause has a word of its own and a sentence, and the manual lists the word") {
  const std::string manual = read_file(MUSTER_SOURCE_DIR "/docs/causes.md");
  std::set<std::string_view> words;
  for (int number = 1; number <= static_cast<int>(Code::collecting_in_haste); ++number) {
    const auto code = static_cast<Code>(number);
    const std::string word(code_name(code));
    CAPTURE(word);
    CHECK(words.insert(code_name(code)).second);
    CHECK(code_named(word) == code);
    CHECK(!sentence({.code = code, .subject = "x", .reason = "y", .message = "z"}).empty());
    // Notices have no `code`, so their words are never shown.
    CHECK(contains(manual, "`" + word + "`") == (code < Code::min_ready_holds));
  }
}

TEST_CASE("a word from a later release is read as no cause") { CHECK(code_named("teleported") == Code::none); }

}  // namespace muster
