#pragma once

#include <optional>
#include <string>
#include <utility>

namespace muster::kube {

/// muster's shell scripts write reports into a program's output. This class removes and records them. It does no I/O.
class ReportFilter {
 public:
  /// A report is the byte 0x1E, `token`, a word and a newline.
  explicit ReportFilter(const std::string& token) : mark_("\x1e" + token) {}

  /// Returns the program's own bytes. Bytes that may be the start of a report are held back.
  std::string feed(std::string_view bytes);
  std::string finish() { return std::exchange(held_, {}); }

  bool started = false;
  /// The last report other than `started`, and the number of such reports so far.
  std::optional<std::string> ending;
  int endings = 0;

 private:
  std::string mark_;
  std::string held_;
};

}  // namespace muster::kube
