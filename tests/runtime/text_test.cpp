#include "runtime/text.hpp"

#include "support/support.hpp"

namespace muster {

TEST_CASE("durations are read in the documented forms") {
  CHECK(parse_duration("90") == 90s);
  CHECK(parse_duration("1h30m") == 90min);
  CHECK(parse_duration("250ms") == 250ms);
  CHECK(parse_duration("1.5s") == 1500ms);
  for (const char* bad : {"", "-1s", "1x", "s", "1m30", "nan", "99999999999h"}) CHECK_FALSE(parse_duration(bad));
  CHECK(format_duration(150s) == "2m30s");
}

TEST_CASE("times are read with any fraction and zone") {
  CHECK(format_time(parse_time("2026-03-01T01:30:00.123456789+02:00").value()) == "2026-02-28T23:30:00.123Z");
  CHECK_FALSE(parse_time("2026-02-30T00:00:00Z"));
  CHECK_FALSE(parse_time("2026-02-01T00:00:00"));
}

TEST_CASE("invalid UTF-8 and terminal controls are made harmless") {
  CHECK(valid_utf8("é\xff\xed\xa0\x80") == "é\uFFFD\uFFFD\uFFFD\uFFFD");
  CHECK(printable("a\x1b[2J\tb") == "a\\x1b[2J\tb");
}

}  // namespace muster
