#include "jobs/cluster/recorded_log.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/cluster/log_recorder.hpp"
#include "jobs/log_replay.hpp"
#include "runtime/worker.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {

/// The first release kept so many lines of each source, and so many bytes in all.
constexpr std::int64_t lines_kept = 200;
constexpr std::size_t most_bytes = 500'000;

/// Those records do not say how many lines there were, but only a source that has used up its room can have lost some.
std::string markers_before(std::string_view frames) {
  struct Kept {
    std::int64_t lines = 0;
    std::size_t bytes = 0;
    WallTime first;
  };
  std::map<std::string_view, Kept> kept;
  for (std::size_t before = frames.size(); const std::optional<LogLines> lines = take_frame(frames);
       before = frames.size()) {
    Kept& own = kept.try_emplace(lines->source, Kept{.first = lines->time}).first->second;
    own.lines += std::count(lines->text.begin(), lines->text.end(), '\n');
    own.bytes += before - frames.size();
  }
  std::string markers;
  for (const auto& [source, own] : kept) {
    if (own.lines < lines_kept && own.bytes <= most_bytes / kept.size() / 2) continue;
    const std::string reason = fmt::format("the job's record has only the last {} lines of this source", own.lines);
    append_frame(markers, {source, Stream::merged, own.first, gap_marker(reason)});
  }
  return markers;
}

std::string frames_of(const RecordedLog& recorded) {
  if (recorded.packed) return unpack_lines(*recorded.packed);
  if (!recorded.last_lines.starts_with(saved_log_header))
    throw Error("the job's record has no log that this muster can read");
  const std::string frames = recorded.last_lines.substr(saved_log_header.size());
  return markers_before(frames) + frames;
}

}  // namespace

Task<> replay(RecordedLog recorded, LogQuery query, LogHandler handle) {
  if (recorded.packed && query.since) query.since = std::chrono::floor<std::chrono::seconds>(*query.since);
  const std::string frames = co_await run_blocking([recorded = std::move(recorded)] { return frames_of(recorded); });
  LogReplay replay(query, handle);
  for (std::string_view rest = frames; const std::optional<LogLines> lines = take_frame(rest);) {
    // Whoever searches the lines must hear that some are not there to be searched.
    const bool must_be_seen = !query.tail && !query.since && !is_event(*lines) && has_gap_marker(lines->text) &&
                              query.filter.shows(lines->source);
    co_await (must_be_seen ? handle(*lines) : replay.take(*lines));
  }
  co_await replay.caught_up();
}

}  // namespace muster
