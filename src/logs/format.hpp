#pragma once

#include <memory>
#include <string>
#include <vector>

#include "muster/log.hpp"

namespace muster {

struct LogStyle {
  bool json = false;
  bool colour = false;
  bool timestamps = false;
};

/// Appends `[source] text` or one JSON object for each line.
void append_formatted(std::string& out, const LogLines& lines, const LogStyle& style);

/// Chooses the lines to show. A source pattern is a name or a glob. The name of a role or task matches all its members.
class LogFilter {
 public:
  LogFilter() = default;
  /// `match` and `exclude` are POSIX extended regular expressions, or empty. Throws `InputError`.
  LogFilter(std::vector<std::string> only, std::vector<std::string> muted, const std::string& match,
            const std::string& exclude);

  [[nodiscard]] bool shows(std::string_view source) const;
  /// Returns the lines that pass the filter. The result may point into `storage`.
  std::string_view apply(const LogLines& lines, std::string& storage) const;

 private:
  class Pattern;
  std::vector<std::string> only_;
  std::vector<std::string> muted_;
  std::shared_ptr<const Pattern> match_;
  std::shared_ptr<const Pattern> exclude_;
};

}  // namespace muster
