#include "status/report.hpp"

#include <algorithm>
#include <array>

#include "runtime/text.hpp"

namespace muster {

namespace {

constexpr std::array states{"waiting", "starting", "running", "ready", "restarting", "done", "failed", "stopped"};
constexpr std::array causes{"finished", "failed", "stopped", "error"};
constexpr std::array types{"member", "ready", "notice", "ending", "end"};

/// A word that is not among them gives the last one.
template <class Enum, class Words>
Enum named(const Words& words, const std::string& word) {
  return static_cast<Enum>(std::find(words.begin(), words.end() - 1, word) - words.begin());
}

}  // namespace

std::string state_name(Member::State state) { return states.at(static_cast<std::size_t>(state)); }

Member member_from(Field saved) {
  return {saved["name"].text(),
          saved["unit"].text(),
          named<Member::State>(states, saved["state"].text()),
          saved["detail"].text(),
          static_cast<int>(saved["restarts"].integer()),
          saved["host"].text(),
          saved["node"].text(),
          saved["replica"].is_true(),
          saved["code"].text()};
}

Outcome outcome_from(Field saved) {
  Outcome outcome{named<Outcome::Cause>(causes, saved["cause"].text()),
                  static_cast<int>(saved["status"].integer()),
                  saved["source"].text(),
                  saved["reason"].text(),
                  saved["hint"].text(),
                  saved["last_lines"].texts(),
                  saved["code"].text()};
  for (const Field other : saved["others"].items()) {
    outcome.others.push_back(
        {other["sources"].texts(), other["code"].text(), other["reason"].text(), other["last_lines"].texts()});
  }
  return outcome;
}

std::optional<Event> event_from(Field saved) {
  if (std::count(types.begin(), types.end(), saved["type"].text()) == 0) return std::nullopt;
  return Event{named<Event::Type>(types, saved["type"].text()), member_from(saved), saved["endpoints"].text_map(),
               saved["message"].text(), outcome_from(saved)};
}

std::string describe(const Outcome& outcome) {
  const auto quoted = [](const std::vector<std::string>& lines) { return "\n    | " + join(lines, "\n    | "); };
  std::string text = outcome.reason;
  if (!outcome.last_lines.empty()) text += "\n  its last lines:" + quoted(outcome.last_lines);
  for (const Outcome::Other& other : outcome.others)
    text += "\n  also: " + other.reason + (other.last_lines.empty() ? "" : quoted(other.last_lines));
  if (!outcome.hint.empty()) text += "\n  what to try: " + outcome.hint;
  return text;
}

JsonObject to_json(const Member& member) {
  return {{"name", member.name},     {"unit", member.unit},          {"state", state_name(member.state)},
          {"detail", member.detail}, {"restarts", member.restarts},  {"host", member.host},
          {"node", member.node},     {"replica", member.is_replica}, {"code", member.code}};
}

JsonObject to_json(const Outcome& outcome) {
  JsonArray others;
  for (const Outcome::Other& other : outcome.others) {
    others.emplace_back(JsonObject{{"sources", json_array(other.sources)},
                                   {"code", other.code},
                                   {"reason", other.reason},
                                   {"last_lines", json_array(other.last_lines)}});
  }
  return {{"cause", causes.at(static_cast<std::size_t>(outcome.cause))},
          {"code", outcome.code},
          {"status", outcome.status},
          {"source", outcome.source},
          {"reason", outcome.reason},
          {"hint", outcome.hint},
          {"last_lines", json_array(outcome.last_lines)},
          {"others", std::move(others)}};
}

JsonObject to_json(const Event& event) {
  JsonObject details;
  switch (event.type) {
    case Event::Type::member: details = to_json(event.member); break;
    case Event::Type::ready: details["endpoints"] = json_object(event.endpoints); break;
    case Event::Type::notice: details["message"] = event.message; break;
    case Event::Type::ending:
    case Event::Type::end: details = to_json(event.outcome); break;
  }
  JsonObject object{{"type", types.at(static_cast<std::size_t>(event.type))},
                    {"time", format_time(std::chrono::system_clock::now())}};
  for (const auto& entry : details) object[entry.key()] = entry.value();
  return object;
}

}  // namespace muster
