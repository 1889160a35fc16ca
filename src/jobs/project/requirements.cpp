#include "jobs/project/requirements.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "http/url.hpp"
#include "jobs/project/pyproject.hpp"
#include "plan/document.hpp"
#include "session/files/mirror.hpp"
#include "session/files/transfer.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

constexpr int deepest_inclusion = 20;
/// A file counts each time that it is included.
constexpr int most_files = 1000;
/// The lines are a command's arguments, for which Linux has twice as much room.
constexpr std::size_t largest_list = 1 << 20;

std::string read_text(const std::string& file) try {
  return read_file(file, largest_list);
} catch (const Error& error) {
  throw InputError(error.what());
}

/// What follows the option, if the line begins with it.
std::optional<std::string> value_of(std::string_view line, std::string_view brief, std::string_view full) {
  const bool is_full =
      line.starts_with(full) && line.size() > full.size() && contains("= \t", line.substr(full.size(), 1));
  if (!is_full && !line.starts_with(brief)) return std::nullopt;
  std::string_view value = trim(line.substr(is_full ? full.size() + 1 : brief.size()));
  if (value.size() > 1 && contains("'\"", value.substr(0, 1)) && value.back() == value.front())
    value = value.substr(1, value.size() - 2);
  return std::string(value);
}

bool is_remote(std::string_view place) { return contains(place, "://") && !place.starts_with("file://"); }

class Reader {
 public:
  /// `origin` names the line in errors, and `folder` is that of its file.
  void add_line(std::string line, const std::string& origin, const fs::path& folder, int depth) {
    if (const auto file = value_of(line, "-r", "--requirement"); file && !is_remote(*file)) {
      if (depth == deepest_inclusion) throw InputError(origin + ": requirements files include each other without end");
      return add_file(locate(*file, origin, folder), depth + 1);
    }
    for (const auto& [brief, full] : {std::pair("-c", "--constraint"), {"-f", "--find-links"}}) {
      if (const auto place = value_of(line, brief, full); place && !is_remote(*place))
        line = fmt::format("{} {}", full, deliver(locate(*place, origin, folder)));
    }
    if (!line.starts_with('-')) line = with_archive_delivered(line, origin, folder);
    size_ += line.size();
    if (size_ > largest_list) throw InputError("the requirements are over 1 MiB");
    setup.requirements.push_back(std::move(line));
  }

  void add_file(const std::string& file, int depth = 0) {
    if (++files_ > most_files)
      throw InputError(fmt::format("{}: the requirements include more files than the limit of {}", file, most_files));
    if (file.ends_with(".toml")) return add_project(file, depth);
    std::string line;
    int number = 0;
    for (const std::string& part : split(as_utf8_lines(read_text(file)) + "\n", '\n')) {
      const std::string origin = fmt::format("{}:{}", file, ++number);
      if (contains(part, std::string(1, '\0')))
        throw InputError(origin + ": this has a zero byte, so it is not UTF-8 text; save it as that");
      const std::string spaced = " " + replace_all(part, "\t", " ");
      line += trim(spaced.substr(0, spaced.find(" #")));
      if (line.ends_with('\\')) {
        line.back() = ' ';
      } else if (!trim(line).empty()) {
        add_line(std::string(trim(std::exchange(line, {}))), origin, fs::path(file).parent_path(), depth);
      }
    }
  }

  ScriptSetup setup;

 private:
  void add_project(const std::string& file, int depth) {
    const Json document = parse_toml(read_text(file), file);
    const Field wanted = Field(document)["project"]["dependencies"];
    if (!wanted.json().is_array())
      throw InputError(file + " has no list `dependencies` under [project]; add one, or name a requirements file");
    for (const Field each : wanted.items()) add_line(each.text(), file, fs::path(file).parent_path(), depth);
  }

  /// pip looks for some paths beside the file that names them, and for others in the current folder.
  static std::string locate(const std::string& place, const std::string& origin, const fs::path& folder) {
    const std::string path = place.starts_with("file://") ? http::percent_decode(place.substr(7)) : place;
    for (const fs::path& candidate : {folder / path, fs::path(path)}) {
      if (std::error_code absent; fs::exists(candidate, absent)) return candidate.lexically_normal();
    }
    throw InputError(fmt::format("{}: {} does not exist", origin, path));
  }

  /// Gives its path in a replica, which is the same from the code's folder and from muster's own. It changes with the
  /// content.
  std::string deliver(const std::string& path) {
    const Package package = pack(path);
    agent::Checksum content;
    for (const agent::Entry& entry : package->entries) content.add(entry.path + entry.detail);
    const std::string remote = fmt::format("{}/inputs/{}/{}", own_folder, hex_encode(content.finish()).substr(0, 16),
                                           replace_all(last_step(fs::canonical(path)), " ", "_"));
    setup.inputs.push_back({fs::absolute(path), remote});
    return "../" + remote;
  }

  std::string with_archive_delivered(const std::string& line, const std::string& origin, const fs::path& folder) {
    const std::string requirement = line.substr(0, line.find(';'));
    for (const std::string_view ending : {".whl", ".tar.gz", ".zip"}) {
      const std::size_t end = requirement.rfind(ending);
      const std::string rest = end == std::string::npos ? "?" : line.substr(end + ending.size());
      if (is_remote(trim(requirement.substr(requirement.find('@') + 1))) ||
          is_remote(requirement.substr(0, requirement.find('@'))) || !contains("[; ", rest.substr(0, 1)))
        continue;
      // In `name @ file`, the file's own name says what it is.
      const std::size_t start = requirement.find('/') > requirement.find('@') ? requirement.find('@') + 1 : 0;
      const std::string name = line.substr(0, start);
      const std::string extras =
          contains(name, "[") ? name.substr(name.find('['), name.find(']') + 1 - name.find('[')) : "";
      return deliver(locate(std::string(trim(line.substr(start, end + ending.size() - start))), origin, folder))
          .append(extras)
          .append(rest);
    }
    return line;
  }

  std::size_t size_ = 0;
  int files_ = 0;
};

/// The checksums of what goes into a package that is a folder of the code. An editable one is used where it lies.
std::string sources_of(const std::string& line, const std::vector<agent::Entry>& code) {
  const std::optional<std::string> editable = value_of(line, "-e", "--editable");
  const std::string named = editable.value_or(line);
  const std::string path = named.substr(0, named.find_first_of("[; "));
  if (!path.starts_with('.') && !contains(path, "/")) return "";
  std::string folder = (fs::path(path) / "").lexically_normal();
  if (folder == ".") folder.clear();
  std::string sums;
  for (const agent::Entry& entry : code) {
    if (!entry.path.starts_with(folder)) continue;
    const std::string name = entry.path.substr(folder.size());
    if (!editable || name == pyproject_file || name == "setup.py" || name == "setup.cfg") sums += name + entry.detail;
  }
  return sums;
}

}  // namespace

ScriptSetup read_setup(const SetupFlags& flags, const std::vector<agent::Entry>& code) {
  Reader reader;
  for (const std::string& file : flags.files) reader.add_file(file);
  for (const std::string& package : flags.packages) reader.add_line(std::string(trim(package)), "--pip", "", 0);
  ScriptSetup& setup = reader.setup;
  for (const std::string& command : flags.commands) setup.commands += "(" + command + "\n) || exit\n";
  agent::Checksum installed;
  for (const std::string& line : setup.requirements) installed.add(line + "\n" + sources_of(line, code));
  if (!setup.requirements.empty()) setup.requirements_checksum = hex_encode(installed.finish());
  setup.commands_checksum = hex_encode(agent::Checksum::of(setup.commands));
  return setup;
}

}  // namespace muster
