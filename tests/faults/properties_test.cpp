#include <fmt/format.h>

#include <cmath>

#include "kube/log_cursor.hpp"
#include "kube/watch.hpp"
#include "logs/lines.hpp"
#include "plan/document.hpp"
#include "plan/quantity.hpp"
#include "plan/template.hpp"
#include "runtime/json.hpp"
#include "support/dice.hpp"

namespace muster {

TEST_CASE("property: the splitter keeps every byte, bounds every line, and does not depend on the cuts") {
  for_all([](Dice& dice) {
    const std::string text = dice.text_of({"a", "bcdefghij", "\n", "\r", "\r\n", "€", "\xff", {"\0", 1}}, 80);
    const auto lines_of = [](const Texts& pieces) {
      LineSplitter splitter(20);
      std::string lines;
      for (const std::string& piece : pieces) lines += splitter.feed(piece);
      return lines.append(splitter.finish());
    };
    const std::string lines = lines_of(dice.cut(text));
    CHECK(lines == lines_of({text}));
    CHECK(replace_all(lines, "\n", "") == replace_all(replace_all(text, "\n", ""), "\r", ""));
    for_each_line(lines, [](std::string_view line) { CHECK(line.size() <= 20); });
  });
}

TEST_CASE("property: the last lines are the last, however they are cut") {
  for_all([](Dice& dice) {
    LineSplitter splitter;
    LastLines last(5);
    const std::string text = dice.text_of({"a", "bc", "defgh", "\n"}, 60) + "\n";
    for (const std::string& piece : dice.cut(text)) last.add(splitter.feed(piece));
    Texts all;
    for_each_line(text, [&](std::string_view line) { all.emplace_back(line); });
    CHECK(last.get() == Texts(all.end() - std::min<std::ptrdiff_t>(5, std::ssize(all)), all.end()));
  });
}

TEST_CASE("property: any value that is written as YAML is read back unchanged") {
  for_all([](Dice& dice) {
    const auto text = [&] {
      if (dice.below(30) == 0) return std::string(1100, 'k');
      return dice.text_of(
          {"a", "no", "1", " ", "\n", ": ", ":", " #", "- ", "\"", "\\", "\t", "é", "\u2028", "\x7f", "~", "["}, 4);
    };
    const std::function<Json(int)> value = [&](int depth) -> Json {
      const int choice = dice.below(depth == 0 ? 3 : 7);
      if (choice < 3) return choice == 0 ? Json(dice.below(100)) : Json(text());
      JsonObject entries;
      JsonArray items;
      for (int count = dice.below(4); count > 0; --count) items.push_back(entries[text()] = value(depth - 1));
      return choice < 5 ? Json(entries) : Json(items);
    };
    const Json written = JsonObject{{"top", value(3)}};
    CAPTURE(to_yaml(written));
    CHECK((to_json(parse_document(to_yaml(written), "f")) == written));
  });
}

TEST_CASE("property: a log that is cut, replayed and rotated gives each line once, or a marker in its place") {
  for_all([](Dice& dice) {
    std::vector<WallTime> times{WallTime(1'700'000'000s)};
    while (times.size() < 40) times.push_back(times.back() + (dice.below(3) * dice.below(900) * 1ms));
    kube::LogCursor cursor;
    std::string output;
    std::size_t oldest = 0;
    for (int left = 6; left >= 0; --left) {
      const std::optional<WallTime> since = cursor.begin();
      if (since && dice.below(4) == 0) oldest = std::min(oldest + dice.below(15), times.size() - 1);
      std::string reply;
      for (std::size_t at = oldest; at < times.size(); ++at) {
        if (times[at] >= since) reply += fmt::format("{} {}\n", format_time(times[at]), at);
      }
      if (left > 0) reply.resize(dice.below((reply.size() / 2) + 1));
      for (const std::string& piece : dice.cut(reply)) output += cursor.feed(piece);
    }
    std::int64_t last = -1;
    bool marked = false;
    for_each_line(output, [&](std::string_view line) {
      const std::optional<std::int64_t> number = parse_integer(line);
      if (number) CHECK((marked ? *number > last : *number == last + 1));
      if (!number) CHECK(oldest > 0);
      last = number.value_or(last);
      marked = !number;
    });
    CHECK(last == 39);
  });
}

TEST_CASE("property: through events, gaps and lists, a watch's consumer ends with the server's objects") {
  for_all([](Dice& dice) {
    std::map<std::string, Json> server;
    std::map<std::string, Json> seen;
    kube::WatchState state(
        {.changed =
             [&](const Json& object) {
               const Field metadata = Field(object)["metadata"];
               const Json before = std::exchange(seen[metadata["name"].text()], object);
               CHECK(before != object);
               CHECK((before.is_null() || Field(before)["metadata"]["uid"].text() == metadata["uid"].text()));
             },
         .removed = [&](const std::string& name, const std::string&) { CHECK(seen.erase(name) == 1); }});
    bool connected = true;
    for (int version = 1; version <= 60; ++version) {
      const std::string name = dice.one_of({"a", "b", "c"});
      const std::string now = std::to_string(version);
      const std::string uid = server.contains(name) ? Field(server[name])["metadata"]["uid"].text() : now;
      const bool deletes = server.contains(name) && dice.below(3) == 0;
      const Json object = server[name] =
          JsonObject{{"metadata", json_object({{"name", name}, {"uid", uid}, {"resourceVersion", now}})}};
      if (deletes) server.erase(name);
      if (connected) state.apply(JsonObject{{"type", deletes ? "DELETED" : "MODIFIED"}, {"object", object}});
      const bool flips = dice.below(5) == 0;
      connected = connected != flips;
      if (flips && connected) {
        kube::Listing page{.resource_version = now, .last = false};
        for (const auto& entry : server) {
          page.items.push_back(entry.second);
          if (dice.below(2) == 0) state.replace(std::exchange(page, {{}, now, false, false}));
        }
        page.last = true;
        state.replace(page);
      }
      if (connected) CHECK((seen == server && state.resource_version() == now));
    }
  });
}

TEST_CASE("property: a quantity is its number times its suffix, and the fix that a message names is valid") {
  const std::map<std::string, long double> scales{{"", 1},      {"m", 1e-3L},    {"k", 1e3L}, {"G", 1e9L},
                                                  {"Ki", 1024}, {"Gi", 1 << 30}, {"e2", 100}, {"E-1", 0.1L}};
  for_all([&](Dice& dice) {
    const int quarters = dice.below(100000);
    const std::string number = fmt::format("{}", quarters / 4.0);
    for (const auto& [suffix, scale] : scales)
      CHECK(std::abs(parse_quantity(number + suffix).value_or(-1) - (quarters * scale / 4)) <= scale * 1e-9L);
    const std::string problem = quantity_problem("memory", number + dice.one_of({"GB", "m", " Mi", "gi", "K", "tb"}));
    REQUIRE(contains(problem, "write "));
    CHECK(quantity_problem("memory", problem.substr(problem.find("write ") + 6)) == "");
  });
}

TEST_CASE("property: any text comes back whole from a template, from JSON and from base64") {
  for_all([](Dice& dice) {
    const std::string text = dice.text_of({"{{", "}}", "'", "\"", "\\", "$(A)", "index", " ", "\n", "\x1b", "€"}, 12);
    const auto resolve = [](const Reference&) { return "{{index}}"; };
    const Value value = parse_template(replace_all(text, "{{", "{{'{{'}}") + "{{index}}");
    const std::string whole = text + "{{index}}";
    CHECK(value.evaluate(resolve) == whole);
    const std::string json = base64_decode(Value::base64(Value::json_string(value)).evaluate(resolve)).value_or("");
    CHECK(Field(parse_json(json).value_or(nullptr)).text() == whole);
  });
}

}  // namespace muster
