#pragma once

// Files that a command reads, and the forms in which it prints.

#include "cli/context.hpp"
#include "cli/parser/command.hpp"
#include "runtime/json.hpp"

namespace muster::cli {

/// Reads a file that the user has named, or stdin for `-`. Throws `InputError`.
Task<std::string> read_input(std::string path);
/// For a command that takes a YAML file. Throws `InputError` if it was given a Python script instead.
void refuse_script(const std::string& path, bool local);
/// The command to type instead, for a message. It keeps `--local`, without which the job would go to a cluster.
std::string advised_command(const std::string& words, bool local);
/// The name by which error messages refer to that file.
std::string input_name(const std::string& path);

void add_output_flag(Command& command, std::string& format, const std::vector<std::string>& formats);
/// Prints `value` and returns true if `format` is `json` or `yaml`.
bool print_structured(Console& console, const std::string& format, const Json& value);

/// Which lines of a job are shown, and how.
struct LogView {
  std::string format;
  std::vector<std::string> only;
  std::vector<std::string> muted;
  std::string match;
  std::string exclude;
  bool timestamps = false;
  std::string colour = "auto";

  [[nodiscard]] bool is_json() const { return format == "json"; }
  /// Throws `InputError` for a pattern that is not valid.
  [[nodiscard]] LogFilter filter() const { return {only, muted, match, exclude}; }
  [[nodiscard]] LogStyle style(const Console& console) const {
    return {.json = is_json(), .colour = console.wants_colour(colour), .timestamps = timestamps};
  }
};

/// Declares them under a heading of their own.
void add_log_view_flags(Command& command, LogView& view);

}  // namespace muster::cli
