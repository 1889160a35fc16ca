#include "cli/common/io.hpp"

#include "plan/document.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {

Task<std::string> read_input(std::string path) {
  if (path == "-") path = "/dev/stdin";
  try {
    co_return co_await run_blocking([path] { return read_file(path); });
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

void refuse_script(const std::string& path, bool local) {
  if (path.ends_with(".py"))
    throw InputError(path + " is a Python script; run it with " + advised_command("run " + path, local));
}

std::string advised_command(const std::string& words, bool local) {
  return "`muster " + words + (local ? " --local`" : "`");
}

std::string input_name(const std::string& path) { return path == "-" ? "stdin" : path; }

void add_output_flag(Command& command, std::string& format, const std::vector<std::string>& formats) {
  command.add("-o,--output", format, "Output format").one_of(formats);
}

bool print_structured(Console& console, const std::string& format, const Json& value) {
  if (format != "json" && format != "yaml") return false;
  console.print(format == "json" ? to_json_text(value) + "\n" : to_yaml(value));
  return true;
}

void add_log_view_flags(Command& command, LogView& view) {
  command.topic("Output");
  command.add("--only,--role", view.only, "Show only these roles, tasks, replicas or globs").comma_separated();
  command.add("--mute", view.muted, "Hide these roles, tasks, replicas or globs").comma_separated();
  command.add("--grep", view.match, "Show only lines that match this extended regular expression");
  command.add("--exclude", view.exclude, "Hide lines that match this extended regular expression");
  command.add("--timestamps", view.timestamps, "Put the time before each line");
  command.add("--color", view.colour, "Colour the prefixes").one_of({"auto", "always", "never"});
  add_output_flag(command, view.format, {"text", "json"});
}

}  // namespace muster::cli
