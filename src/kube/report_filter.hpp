#pragma once

#include <optional>
#include <string>
#include <utility>

namespace muster::kube {

/// Takes the reports of muster's shell scripts out of a program's output. It does no I/O.
class ReportFilter {
 public:
  /// A report is the byte 0x1E, `token`, a word and a newline.
  explicit ReportFilter(const std::string& token) : mark_("\x1e" + token) {}

  /// The program's own bytes. Whatever may be the start of a report is held back.
  std::string feed(std::string_view bytes);
  std::string finish() { return std::exchange(held_, {}); }

  bool started = false;
  /// The last report other than `started`, and how many such have come.
  std::optional<std::string> ending;
  int endings = 0;

 private:
  std::string mark_;
  std::string held_;
};

}  // namespace muster::kube
