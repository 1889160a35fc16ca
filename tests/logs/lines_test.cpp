#include "logs/lines.hpp"

#include "logs/bars.hpp"
#include "logs/format.hpp"
#include "support/support.hpp"

namespace muster {
namespace {

std::string split_in_pieces(std::string_view bytes, std::size_t piece, std::size_t longest) {
  LineSplitter splitter(longest);
  std::string lines;
  for (std::size_t at = 0; at < bytes.size(); at += piece) lines += splitter.feed(bytes.substr(at, piece));
  return lines.append(splitter.finish());
}

}  // namespace

TEST_CASE("lines come out the same wherever the bytes are cut") {
  const std::string bytes = "one\r\n\n\r10%\r20%\r\nabcdefg€hij\n12345678\nlast";
  for (std::size_t piece = 1; piece <= bytes.size(); ++piece) {
    CHECK(split_in_pieces(bytes, piece, 8) == "one\n\n10%\n20%\nabcdefg\n€hij\n12345678\nlast\n");
  }
}

TEST_CASE("the last ten lines are kept for reports") {
  LastLines last;
  last.add("a\nb\n");
  last.add("1\n2\n3\n4\n5\n6\n7\n\n" + std::string(600, 'x') + "\n");
  CHECK(last.get() == Texts{"b", "1", "2", "3", "4", "5", "6", "7", "", std::string(500, 'x') + "..."});
}

TEST_CASE("a filter takes roles, replicas, globs and patterns") {
  const LogFilter filter({"worker", "st*"}, {"worker-1"}, "keep", "not");
  CHECK(filter.shows("worker-0/sidecar"));
  CHECK(filter.shows("store-0"));
  CHECK_FALSE(filter.shows("worker-1"));
  CHECK_FALSE(filter.shows("workers-0"));
  std::string storage;
  CHECK(filter.apply({.source = "worker-0", .text = "keep\nother\nkeep not\n"}, storage) == "keep\n");
  CHECK_THROWS_AS(LogFilter({}, {}, "(", ""), InputError);
}

TEST_CASE("the states of a bar are marked as redrawn, wherever the bytes are cut") {
  const std::string_view bytes = "plain\r\n\r1%\r2%\r3%\r\nwindows\r\nlast\n";
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    LineSplitter splitter;
    std::string redrawn;
    for (const std::string_view part : {bytes.substr(0, cut), bytes.substr(cut)}) {
      const std::string_view text = splitter.feed(part);
      for (const LogLines& run : runs_of({.text = text}, splitter.redraws())) redrawn += run.redraws ? run.text : "";
    }
    CHECK(redrawn == "2%\n3%\n");
  }
  LineSplitter nested;
  CHECK(nested.feed("\router\n\r1%\x1b[A\n\r2%\x1b[A\n") == "outer\n1%\x1b[A\n2%\x1b[A\n");
  CHECK(nested.redraws() == "001");
}

TEST_CASE("a terminal is left with only the last state of a bar") {
  BarSplitter bars;
  CHECK(bars.feed("plain\r\n\n\r1%\r\x1b[32m2") == "plain\n\n");
  CHECK(bars.bar() == "2");
  CHECK(bars.feed("%\r").empty());
  CHECK(bars.bar() == "2%");
  CHECK(bars.feed("inner\x1b[A\n\rdone\nrest") == "done\n");
  CHECK(bars.bar().empty());
  CHECK(bars.finish() == "rest\n");
}

}  // namespace muster
