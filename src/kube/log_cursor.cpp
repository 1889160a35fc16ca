#include "kube/log_cursor.hpp"

#include <algorithm>
#include <utility>

#include "logs/lines.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;
using std::chrono::floor;
using std::chrono::seconds;

/// Returns the timestamp at the start of a line, and its length including the space after it.
std::pair<std::optional<WallTime>, std::size_t> read_stamp(std::string_view line) {
  const std::size_t space = line.substr(0, 40).find(' ');
  if (space == std::string_view::npos) return {};
  return {parse_time(line.substr(0, space)), space + 1};
}

}  // namespace

std::optional<WallTime> LogCursor::begin() {
  held_.clear();
  span_.reset();
  complaint_.clear();
  inside_line_.reset();
  to_skip_.clear();
  for (const auto& [second, hashes] : recent_) {
    for (const std::size_t hash : hashes) ++to_skip_[hash];
  }
  expects_overlap_ = newest_.has_value();
  if (!newest_) return std::nullopt;
  return floor<seconds>(*newest_) - 1s;
}

bool LogCursor::claim(WallTime time) {
  if (shared_ == nullptr) return true;
  std::vector<SharedLog::Span>& spans = shared_->spans;
  const auto covers = [&](const SharedLog::Span& span) {
    return span.reader != id_ && span.from <= time && time <= span.to;
  };
  if (std::any_of(spans.begin(), spans.end(), covers)) {
    span_.reset();
    return false;
  }
  if (!span_) {
    span_ = spans.size();
    spans.push_back({id_, time, time});
  }
  SharedLog::Span& own = spans[*span_];
  own = {id_, std::min(own.from, time), std::max(own.to, time)};
  return true;
}

void LogCursor::take(std::string_view line) {
  const auto [time, stamp_size] = inside_line_ ? std::pair(inside_line_, std::size_t{0}) : read_stamp(line);
  if (!time) {
    // A replay may begin with the end of an older line. Any other text without a timestamp is a message from the
    // kubelet.
    if (!expects_overlap_) complaint_ = line.substr(0, 300);
    return;
  }
  inside_line_ = line.ends_with('\n') ? std::nullopt : time;
  if (time <= skipped_until_) {
    expects_overlap_ = false;
    return;
  }
  const std::size_t hash = std::hash<std::string_view>{}(line);
  if (const auto seen = to_skip_.find(hash); seen != to_skip_.end()) {
    if (--seen->second == 0) to_skip_.erase(seen);
    expects_overlap_ = false;
    return;
  }
  if (std::exchange(expects_overlap_, false) && shared_ == nullptr)
    output_ += gap_marker("the node rotated the log while it was not being read");
  if (claim(*time)) output_ += line.substr(stamp_size);
  recent_[floor<seconds>(*time)].push_back(hash);
  if (!oldest_) oldest_ = time;
  newest_ = std::max(newest_.value_or(*time), *time);
  while (recent_.begin()->first < floor<seconds>(*newest_) - 1s) recent_.erase(recent_.begin());
}

std::string_view LogCursor::feed(std::string_view bytes) {
  output_.clear();
  while (!bytes.empty()) {
    const std::size_t room = longest_line - held_.size();
    const std::size_t newline = bytes.substr(0, room).find('\n');
    const std::string_view piece = bytes.substr(0, newline == std::string_view::npos ? room : newline + 1);
    bytes.remove_prefix(piece.size());
    if (newline == std::string_view::npos && piece.size() < room) {
      held_ += piece;
    } else {
      take(held_.empty() ? piece : held_.append(piece));
      held_.clear();
    }
  }
  return output_;
}

std::string LogCursor::unfinished_line() const {
  if (inside_line_) return held_;
  const auto [time, stamp_size] = read_stamp(held_);
  return time ? held_.substr(stamp_size) : "";
}

std::string LogCursor::complaint() const {
  const bool stray = !held_.empty() && !inside_line_ && !read_stamp(held_).first;
  return std::string(trim(stray ? held_.substr(0, 300) : complaint_));
}

}  // namespace muster::kube
