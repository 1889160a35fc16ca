#include "logs/tails.hpp"

#include "logs/lines.hpp"

namespace muster {

void Tails::add(const LogLines& lines) {
  // Only the end of a large block can matter.
  std::size_t start = lines.text.size();
  for (std::size_t taken = 0; taken < count_ && start > 0; ++taken)
    start = lines.text.substr(0, start - 1).rfind('\n') + 1;
  std::deque<Line>& kept = by_source_[std::string(lines.source)];
  for_each_line(lines.text.substr(start), [&](std::string_view line) {
    kept.push_back({order_++, lines.stream, lines.time, std::string(line.substr(0, width_)) + "\n"});
    if (kept.size() > count_) kept.pop_front();
  });
}

std::vector<LogLines> Tails::lines() const {
  std::map<std::size_t, LogLines> ordered;
  for (const auto& [source, kept] : by_source_) {
    for (const Line& line : kept) ordered[line.order] = {source, line.stream, line.time, line.text};
  }
  std::vector<LogLines> all;
  all.reserve(ordered.size());
  for (const auto& entry : ordered) all.push_back(entry.second);
  return all;
}

}  // namespace muster
