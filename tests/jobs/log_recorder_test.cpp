#include "jobs/cluster/log_recorder.hpp"

#include <fmt/core.h>

#include "store/saved_log.hpp"
#include "support/dice.hpp"

namespace muster {
namespace {

/// By source.
std::map<std::string, std::string> texts_in(const std::string& packed) {
  const std::string frames = unpack_lines(packed);
  std::map<std::string, std::string> texts;
  for (std::string_view rest = frames; const std::optional<LogLines> lines = take_frame(rest);)
    texts[std::string(lines->source)] += lines->text;
  return texts;
}

}  // namespace

TEST_CASE("a record gives any bytes back, with only the last state of each bar") {
  for_all([](Dice& dice) {
    LogRecorder recorder;
    std::map<std::string, Texts> wanted;
    for (int count = dice.below(30); count > 0; --count) {
      const std::string source = dice.one_of({"w-0", "w-1", "w-1/side"});
      const std::string line = dice.text_of({"@5", " ", "o", "~", "\xff", std::string(1, '\0'), "\x1b[A"}, 4) + "\n";
      const bool redraws = wanted.contains(source) && dice.below(3) == 0;
      recorder.hear({source, Stream::out, WallTime(std::chrono::seconds(dice.below(5))), line, redraws});
      (redraws ? wanted[source].back() : wanted[source].emplace_back()) = line;
    }
    std::map<std::string, std::string> texts = texts_in(recorder.pack(1'000'000, ""));
    CHECK(texts.size() == wanted.size());
    for (const auto& [source, lines] : wanted) CHECK(texts[source] == join(lines, ""));
  });
}

TEST_CASE("a record counts the lines that it has let go of while the job ran") {
  LogRecorder recorder;
  const std::string line = std::string(999, 'x') + "\n";
  recorder.hear({.source = "w-0", .text = "first\n"});
  for (int count = 0; count < 40'000; ++count) {
    recorder.hear({.source = "w-0", .text = line});
    if (count == 100) recorder.hear({.source = "w-1", .text = "its last words\n"});
  }
  std::map<std::string, std::string> texts = texts_in(recorder.pack(1000, "w-1"));
  const std::int64_t kept = std::count(texts["w-0"].begin(), texts["w-0"].end(), '\n') - 2;
  CHECK(texts["w-0"].starts_with("first\n"));
  CHECK(contains(texts["w-0"], fmt::format("leaves out {} lines]\n", 40'000 - kept)));
  CHECK(texts["w-1"] == "its last words\n");
}

TEST_CASE("a record cuts a very long line, and refuses damaged bytes") {
  LogRecorder recorder;
  recorder.hear({.source = "w-0", .text = std::string(100'000, 'x') + "\nnext\n"});
  const std::string packed = recorder.pack(1000, "");
  CHECK(texts_in(packed)["w-0"] == std::string(32768, 'x') + " [muster: cut here]\nnext\n");
  for (const std::string& damaged : {packed.substr(0, packed.size() - 1), packed + "x", std::string("BZh9")})
    CHECK_THROWS_AS(unpack_lines(damaged), Error);
}

}  // namespace muster
