#include "logs/format.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <regex.h>

#include <algorithm>
#include <array>

#include "logs/lines.hpp"
#include "muster/error.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

/// Neighbouring replicas get different colours, and a source has the same one in every run.
int colour_of(std::string_view source) {
  constexpr std::array colours{36, 33, 32, 35, 34, 96, 93, 92, 95, 94};
  unsigned sum = 0;
  for (const char c : source) sum += static_cast<unsigned char>(c);
  return colours.at(sum % colours.size());
}

bool names_source(const std::vector<std::string>& patterns, std::string_view source) {
  const std::string replica(source.substr(0, source.find('/')));
  const std::string role = split_replica_name(replica).value_or(std::pair(replica, 0)).first;
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return pattern == role || pattern == replica || ::fnmatch(pattern.c_str(), std::string(source).c_str(), 0) == 0;
  });
}

}  // namespace

void append_formatted(std::string& out, const LogLines& lines, const LogStyle& style) {
  if (style.json) {
    std::string head = R"({"type":"log","source":")";
    append_json_escaped(head, lines.source);
    head += fmt::format(R"(","time":"{}",)", format_time(lines.time));
    if (lines.stream != Stream::merged)
      head += lines.stream == Stream::out ? R"("stream":"stdout",)" : R"("stream":"stderr",)";
    if (lines.redraws) head += R"("redraws":true,)";
    head += R"("line":")";
    for_each_line(lines.text, [&](std::string_view line) {
      append_json_escaped(out += head, line);
      out += "\"}\n";
    });
    return;
  }
  std::string head = style.colour ? fmt::format("\x1b[{}m[{}]\x1b[0m ", colour_of(lines.source), lines.source)
                                  : fmt::format("[{}] ", lines.source);
  if (style.timestamps) head += format_time(lines.time) + " ";
  for_each_line(lines.text, [&](std::string_view line) { out.append(head).append(line.data(), line.size() + 1); });
}

// This uses the C library's matcher because std::regex recurses for each character, which is unsafe for long lines.
class LogFilter::Pattern {
 public:
  explicit Pattern(const std::string& text) {
    if (const int error = ::regcomp(&compiled_, text.c_str(), REG_EXTENDED | REG_NOSUB)) {
      std::array<char, 200> reason{};
      ::regerror(error, &compiled_, reason.data(), reason.size());
      throw InputError(fmt::format("\"{}\" is not a regular expression: {}", text, reason.data()));
    }
  }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { ::regfree(&compiled_); }

  [[nodiscard]] bool found_in(std::string_view line) const {
    std::string text(line);
    std::replace(text.begin(), text.end(), '\0', ' ');
    return ::regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  regex_t compiled_{};
};

LogFilter::LogFilter(std::vector<std::string> only, std::vector<std::string> muted, const std::string& match,
                     const std::string& exclude)
    : only_(std::move(only)),
      muted_(std::move(muted)),
      match_(match.empty() ? nullptr : std::make_shared<Pattern>(match)),
      exclude_(exclude.empty() ? nullptr : std::make_shared<Pattern>(exclude)) {}

bool LogFilter::shows(std::string_view source) const {
  return (only_.empty() || names_source(only_, source)) && (muted_.empty() || !names_source(muted_, source));
}

std::string_view LogFilter::apply(const LogLines& lines, std::string& storage) const {
  if (!shows(lines.source)) return {};
  if (!match_ && !exclude_) return lines.text;
  storage.clear();
  for_each_line(lines.text, [&](std::string_view line) {
    if ((!match_ || match_->found_in(line)) && !(exclude_ && exclude_->found_in(line))) (storage += line) += '\n';
  });
  return storage;
}

}  // namespace muster
