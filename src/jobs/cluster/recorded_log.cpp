#include "jobs/cluster/recorded_log.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "logs/lines.hpp"
#include "status/complaint.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {

constexpr std::int64_t lines_kept = 200;
constexpr std::size_t widest_line = 2000;
/// A ConfigMap holds 1 MiB, and the spec and the status need the rest.
constexpr std::size_t most_bytes = 500'000;

/// What a record has of one source.
struct Kept {
  std::int64_t lines = 0;
  std::size_t bytes = 0;
  WallTime first;
};

/// Why lines are missing before those that were kept. It is empty if none are.
std::string missing_before(const Kept& kept, Field total, std::size_t sources) {
  if (total.exists()) {
    if (total.integer() <= kept.lines) return "";
    return fmt::format("the job's record has only the last {} of these {} lines", kept.lines, total.integer());
  }
  // Without the totals, only a source that has used up its room can have lost lines.
  const bool was_full = kept.lines >= lines_kept || kept.bytes > most_bytes / sources / 2;
  return was_full ? fmt::format("the job's record has only the last {} lines of this source", kept.lines) : "";
}

}  // namespace

LogRecorder::LogRecorder() : tails_(lines_kept, widest_line + 1) {}

void LogRecorder::hear(const LogLines& lines) {
  tails_.add(lines);
  totals_[std::string(lines.source)] += std::count(lines.text.begin(), lines.text.end(), '\n');
}

std::vector<std::string> LogRecorder::last_lines_of(const std::string& source) const {
  LastLines last(lines_to_judge);
  for (const LogLines& line : tails_.lines_of(source)) last.add(line.text);
  return last.get();
}

RecordedLog LogRecorder::result() const {
  const std::vector<LogLines> lines = tails_.lines();
  std::vector<std::string> frames;
  std::size_t size = 0;
  // Each source gets its share, so that a talkative one cannot crowd out the one that has failed.
  std::map<std::string_view, std::size_t> used;
  for (auto line = lines.rbegin(); line != lines.rend() && size < most_bytes; ++line) {
    if (used[line->source] > most_bytes / totals_.size() / 2) continue;
    const bool is_cut = line->text.size() > widest_line + 1;
    const std::string text = valid_utf8(line->text.substr(0, is_cut ? widest_line : widest_line + 1)) +
                             (is_cut ? " [muster: cut here]\n" : "");
    append_frame(frames.emplace_back(), {line->source, line->stream, line->time, text});
    size += frames.back().size();
    used[line->source] += frames.back().size();
  }
  std::reverse(frames.begin(), frames.end());
  JsonObject totals;
  for (const auto& [source, total] : totals_) {
    if (totals.size() < 5000) totals[source] = total;
  }
  return {std::string(saved_log_header) + join(frames, ""), to_json_text(totals)};
}

Task<> replay(RecordedLog recorded, LogQuery query, LogHandler handle) {
  if (!recorded.log.starts_with(saved_log_header)) throw Error("the job's record has no log that this muster can read");
  const Json totals = parse_json(recorded.totals).value_or(nullptr);
  std::map<std::string, Kept> kept;
  for (const auto& entry : Field(totals).text_map()) kept[entry.first];
  std::map<std::string, std::int64_t> passed;
  Tails tails(query.tail.value_or(static_cast<std::int64_t>(recorded.log.size())));
  std::string_view rest = std::string_view(recorded.log).substr(saved_log_header.size());
  for (std::size_t before = rest.size(); std::optional<LogLines> lines = take_frame(rest); before = rest.size()) {
    const std::string source(lines->source);
    Kept& own = kept[source];
    if (own.lines == 0) own.first = lines->time;
    own.lines += std::count(lines->text.begin(), lines->text.end(), '\n');
    own.bytes += before - rest.size();
    std::string storage;
    lines->text = query.filter.apply(*lines, storage);
    if (lines->time < query.since) continue;
    tails.add(*lines);
    passed[source] += std::count(lines->text.begin(), lines->text.end(), '\n');
  }
  for (const auto& [source, own] : kept) {
    const std::string missing = missing_before(own, Field(totals)[source], kept.size());
    const bool has_all_asked_for =
        (query.tail && passed[source] >= *query.tail) || (own.lines > 0 && own.first < query.since);
    if (missing.empty() || has_all_asked_for || !query.filter.shows(source)) continue;
    co_await handle({source, Stream::merged, own.first, gap_marker(missing)});
  }
  for (const LogLines& line : tails.lines()) co_await handle(line);
}

}  // namespace muster
