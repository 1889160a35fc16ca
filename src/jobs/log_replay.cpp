#include "jobs/log_replay.hpp"

#include "jobs/detached/layout.hpp"
#include "logs/lines.hpp"
#include "store/saved_log.hpp"

namespace muster {

LogReplay::LogReplay(LogQuery query, LogHandler handle) : query_(std::move(query)), handle_(std::move(handle)) {
  if (query_.tail) tails_.emplace(*query_.tail);
}

Task<> LogReplay::take(LogLines lines) {
  newest_ = std::max(newest_.value_or(lines.time), lines.time);
  if (is_event(lines)) co_return take_event(lines);
  std::string storage;
  lines.text = query_.filter.apply(lines, storage);
  if (lines.text.empty() || lines.time < query_.since) co_return;
  if (tails_) co_return tails_->add(lines);
  co_await handle_(lines);
}

/// Someone who asks only for the last or the newer lines still wants to know how the session has ended.
void LogReplay::take_event(const LogLines& frame) {
  if (frame.source != event_source && !query_.on_history) return;
  Json event = parse_json(frame.text).value_or(nullptr);
  if (query_.on_history) query_.on_history(event);
  if (frame.source != event_source) return;
  const std::string type = Field(event)["type"].text();
  has_seen_end_ = has_seen_end_ || type == "end";
  const bool is_of_the_end = type == "ending" || type == "end";
  if (!query_.on_event || (!is_of_the_end && (tails_ || frame.time < query_.since))) return;
  tails_ ? held_events_.push_back(std::move(event)) : query_.on_event(event);
}

Task<> LogReplay::caught_up() {
  if (const std::optional<Tails> kept = std::exchange(tails_, std::nullopt)) {
    for (const LogLines& line : kept->lines()) co_await handle_(line);
  }
  for (const Json& event : std::exchange(held_events_, {})) query_.on_event(event);
  if (query_.caught_up) query_.caught_up();
}

Task<> LogReplay::mark_gap(std::string reason) {
  co_await handle_(
      {detached::role, Stream::merged, newest_.value_or(std::chrono::system_clock::now()), gap_marker(reason)});
}

}  // namespace muster
