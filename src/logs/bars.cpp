#include "logs/bars.hpp"

#include <algorithm>
#include <utility>

#include "logs/lines.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr std::size_t longest_bar = 2000;

}  // namespace

std::string BarSplitter::feed(std::string_view bytes) {
  std::string lines;
  while (!bytes.empty()) {
    const std::size_t end = std::min(bytes.find_first_of("\r\n"), bytes.size());
    if (end > 0 && std::exchange(is_overwritten_next_, false)) current_.clear();
    current_ += bytes.substr(0, end);
    if (current_.size() > longest_line) lines += finish();
    if (end == bytes.size()) break;
    if (bytes[end] == '\r') {
      is_bar_ = is_overwritten_next_ = true;
    } else if (is_bar_ && current_.ends_with(cursor_up)) {
      is_overwritten_next_ = true;
    } else {
      lines += current_.empty() ? "\n" : finish();
      is_bar_ = is_overwritten_next_ = false;
    }
    bytes.remove_prefix(end + 1);
  }
  return lines;
}

std::string BarSplitter::finish() {
  const std::string line = is_bar_ && current_.ends_with(cursor_up) ? bar() : current_;
  current_.clear();
  is_bar_ = is_overwritten_next_ = false;
  return line.empty() ? "" : line + "\n";
}

std::string BarSplitter::bar() const {
  std::string text = is_bar_ ? without_terminal_codes(std::string_view(current_).substr(0, longest_bar)) : "";
  std::erase_if(text, [](unsigned char c) { return c < ' '; });
  return text;
}

}  // namespace muster
