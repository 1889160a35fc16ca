#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "muster/log.hpp"

namespace muster {

/// A longer line is passed on in pieces of this size, so that output without newlines cannot use up memory.
constexpr std::size_t longest_line = std::size_t{8} << 20;

/// Bars within bars go down with a newline, and come back with this.
constexpr std::string_view cursor_up = "\x1b[A";

/// Turns one stream's bytes into whole lines, each ending in a newline.
/// A carriage return ends a line too, so each state of a progress bar is one line.
class LineSplitter {
 public:
  explicit LineSplitter(std::size_t longest = longest_line) : longest_(longest) {}

  /// The lines that `bytes` completes. The view is valid until the next call, and as long as `bytes`.
  std::string_view feed(std::string_view bytes);
  /// A last line that had no newline.
  std::string_view finish();
  /// For each line that the last call has given, `1` if a terminal would draw it over the line before, and else `0`.
  /// It is empty if that holds for none.
  [[nodiscard]] std::string_view redraws() const noexcept {
    return redraws_.find('1') == std::string::npos ? std::string_view() : redraws_;
  }
  /// The unfinished line.
  [[nodiscard]] const std::string& held() const noexcept { return held_; }

 private:
  void hold(std::string_view bytes);
  void end_line();

  std::size_t longest_;
  std::string held_;
  std::string lines_;
  std::string redraws_;
  bool ended_by_return_ = false;
  bool next_redraws_ = false;
};

/// Cuts `lines` into runs whose `redraws` is as `LineSplitter::redraws` has said of each line.
std::vector<LogLines> runs_of(const LogLines& lines, std::string_view redraws);

/// Calls `visit` with each line of `text`, without its newline.
template <class Visit>
void for_each_line(std::string_view text, Visit visit) {
  for (std::size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    visit(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
}

/// The last few lines of a program, shortened if they are long, for error reports.
class LastLines {
 public:
  explicit LastLines(std::size_t kept = 10) : kept_(kept) {}

  void add(std::string_view whole_lines);
  [[nodiscard]] const std::vector<std::string>& get() const noexcept { return lines_; }

 private:
  std::size_t kept_;
  std::vector<std::string> lines_;
};

/// The line that stands in a log where lines may be missing. Its form is a promise to users.
std::string gap_marker(std::string_view reason);
bool has_gap_marker(std::string_view lines);

}  // namespace muster
