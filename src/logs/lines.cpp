#include "logs/lines.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace muster {

void LineSplitter::end_line() {
  redraws_ += std::exchange(next_redraws_, held_.ends_with(cursor_up)) ? '1' : '0';
  lines_.append(held_).push_back('\n');
  held_.clear();
}

void LineSplitter::hold(std::string_view bytes) {
  if (!bytes.empty()) ended_by_return_ = false;
  held_.append(bytes);
  while (held_.size() > longest_) {
    std::size_t cut = longest_;
    const auto inside_character = [&] { return (static_cast<unsigned char>(held_[cut]) & 0xC0) == 0x80; };
    while (cut > 1 && cut + 3 > longest_ && inside_character()) --cut;
    lines_.append(held_, 0, cut).push_back('\n');
    redraws_ += std::exchange(next_redraws_, false) ? '1' : '0';
    held_.erase(0, cut);
  }
}

std::string_view LineSplitter::feed(std::string_view bytes) {
  lines_.clear();
  redraws_.clear();
  if (!next_redraws_ && held_.size() + bytes.size() <= longest_ && bytes.find('\r') == std::string_view::npos) {
    const std::size_t whole = bytes.rfind('\n') + 1;
    std::string_view lines = bytes.substr(0, whole);
    if (whole > 0 && !held_.empty()) {
      lines = lines_.append(held_).append(lines);
      held_.clear();
    }
    held_.append(bytes.substr(whole));
    return lines;
  }
  while (!bytes.empty()) {
    const std::size_t end = std::min(bytes.find_first_of("\r\n"), bytes.size());
    hold(bytes.substr(0, end));
    if (end == bytes.size()) break;
    if (bytes[end] == '\n') {
      if (std::exchange(ended_by_return_, false)) {
        next_redraws_ = false;
      } else {
        end_line();
      }
    } else if (!held_.empty()) {
      end_line();
      ended_by_return_ = next_redraws_ = true;
    }
    bytes.remove_prefix(end + 1);
  }
  return lines_;
}

std::string_view LineSplitter::finish() {
  lines_.clear();
  redraws_.clear();
  if (!held_.empty()) end_line();
  return lines_;
}

std::vector<LogLines> runs_of(const LogLines& lines, std::string_view redraws) {
  if (redraws.empty()) return {lines};
  std::vector<LogLines> runs;
  for_each_line(lines.text, [&](std::string_view line) {
    const bool is_redrawn = redraws.starts_with('1');
    redraws.remove_prefix(std::min<std::size_t>(1, redraws.size()));
    if (runs.empty() || runs.back().redraws != is_redrawn)
      runs.push_back({lines.source, lines.stream, lines.time, line.substr(0, 0), is_redrawn});
    runs.back().text = std::string_view(runs.back().text.data(), runs.back().text.size() + line.size() + 1);
  });
  return runs;
}

constexpr std::string_view gap_marker_start = "[muster: lines may be missing here: ";

std::string gap_marker(std::string_view reason) { return std::string(gap_marker_start).append(reason).append("]\n"); }

bool has_gap_marker(std::string_view lines) { return lines.find(gap_marker_start) != std::string_view::npos; }

void LastLines::add(std::string_view whole_lines) {
  constexpr std::size_t widest = 500;
  whole_lines = whole_lines.substr(0, whole_lines.rfind('\n') + 1);
  std::size_t start = whole_lines.size();
  const std::size_t had = lines_.size();
  std::size_t count = 0;
  for (; count < kept_ && start > 0; ++count) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `start` is within its size.
    const auto* newline = static_cast<const char*>(::memrchr(whole_lines.data(), '\n', start - 1));
    start = newline == nullptr ? 0 : newline + 1 - whole_lines.data();
  }
  // This runs for every piece of output, so the oldest lines give their memory to the new ones.
  lines_.resize(std::min(kept_, lines_.size() + count));
  std::rotate(lines_.begin(), lines_.begin() + static_cast<std::ptrdiff_t>(had + count - lines_.size()), lines_.end());
  auto next = lines_.end() - static_cast<std::ptrdiff_t>(count);
  for_each_line(whole_lines.substr(start), [&](std::string_view line) {
    (next++)->assign(line.substr(0, widest)).append(line.size() > widest ? "..." : "");
  });
}

}  // namespace muster
