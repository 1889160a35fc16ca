#include "kube/pod_logs.hpp"

#include <fmt/format.h>

#include "kube/scripted_server.hpp"
#include "logs/lines.hpp"

namespace muster::kube {
namespace {

/// Line N is stamped N seconds after noon.
std::string numbered(int first, int last, bool stamped) {
  std::string text;
  for (int n = first; n <= last; ++n) {
    text += (stamped ? fmt::format("2026-01-01T12:{:02}:{:02}.5Z ", n / 60, n % 60) : "") + std::to_string(n) + "\n";
  }
  return text;
}

}  // namespace

TEST_CASE("report 14: a log that is cut at any byte and replayed gives each line once") {
  const Texts lines{"a", "same", "same", "", "€uro", "six", "7", "8", "9", "ten"};
  std::string log;
  for (const std::string& line : lines) log += "2026-01-01T12:00:00.000000001Z " + line + "\n";
  for (std::size_t cut = 0; cut < log.size(); ++cut) {
    LogCursor cursor;
    CHECK_FALSE(cursor.begin());
    std::string output(cursor.feed(std::string_view(log).substr(0, cut)));
    cursor.begin();
    for (const char& byte : log) output += cursor.feed({&byte, 1});
    CHECK(output == join(lines, "\n") + "\n");
  }
}

TEST_CASE("report 15: a stream that goes silent at a rotation is resumed, with a marker for the gap") {
  run_real([]() -> Task<> {
    ScriptedServer server({{.body = numbered(1, 100, true), .hangs = true}, {numbered(121, 130, true)}});
    std::string output;
    LogFollower follower(server.client, {"n", "p", "c"}, {.quiet_limit = 100ms}, [&](std::string_view bytes) -> Task<> {
      output += bytes;
      co_return;
    });
    co_await alongside(race(server.exhausted(), follower.run()), server.run());
    CHECK(output == numbered(1, 100, false) + gap_marker("the node rotated the log while it was not being read") +
                        numbered(121, 130, false));
    CHECK(server.targets.at(1).ends_with("sinceTime=2026-01-01T12%3A01%3A39Z"));
  });
}

}  // namespace muster::kube
