#include "jobs/project/remarks.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <filesystem>
#include <fstream>
#include <unordered_set>

#include "plan/quantity.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;
using agent::Entry;

constexpr std::size_t most_named = 6;

std::string some_of(std::vector<std::string> names) {
  const std::size_t unnamed = names.size() - std::min(names.size(), most_named);
  names.resize(names.size() - unnamed);
  return join(names, ", ") + (unnamed == 0 ? "" : fmt::format(" and {} more", unnamed));
}

bool may_be_secret(const std::string& path) {
  const char* name = path.c_str() + (path.rfind('/') + 1);
  const auto is_among = [name](std::initializer_list<const char*> patterns) {
    return std::any_of(patterns.begin(), patterns.end(),
                       [&](const char* each) { return ::fnmatch(each, name, 0) == 0; });
  };
  return !path.ends_with(".py") &&
         is_among({".env", ".env.*", "*.pem", "*.key", "*.p12", "id_rsa", "id_ecdsa", "id_ed25519", ".netrc", ".pypirc",
                   ".git-credentials", "credentials", "credentials.*", "secrets.*", "kubeconfig*"}) &&
         !is_among({"*.example", "*.sample", "*.template", "*.pyc"}) && !contains(path, "-packages/");
}

/// Gives the topmost items of which git sees nothing, the largest first.
Task<std::vector<std::string>> ignored_among(std::string folder, const std::vector<Entry>& entries) {
  std::unordered_set<std::string> seen;
  try {
    const Chosen chosen = co_await choose_files({folder, "", Transfer::Choice::project});
    for (const std::string& path : chosen.value_or(std::vector<std::string>())) {
      for (std::size_t end = path.size(); end != std::string::npos && seen.insert(path.substr(0, end)).second;)
        end = path.rfind('/', end - 1);
    }
  } catch (const Error& error) {
    trace(fmt::format("muster cannot tell what git ignores: {}", error.what()));
    co_return std::vector<std::string>();
  }
  std::map<std::string, std::uint64_t> sizes;
  for (const Entry& entry : entries) {
    if (entry.type == Entry::Type::folder || seen.contains(entry.path)) continue;
    std::size_t end = entry.path.find('/');
    while (end != std::string::npos && seen.contains(entry.path.substr(0, end))) end = entry.path.find('/', end + 1);
    sizes[entry.path.substr(0, end)] += entry.size;
  }
  std::multimap<std::uint64_t, std::string, std::greater<>> by_size;
  for (const auto& [name, size] : sizes) by_size.emplace(size, name);
  std::vector<std::string> names;
  for (const auto& [size, name] : by_size) names.push_back(fmt::format("{} ({})", name, format_bytes(size)));
  co_return names;
}

std::string advice_on_missing_module(const Script& script, const Outcome& outcome) {
  constexpr std::string_view complaint = "ModuleNotFoundError: No module named '";
  const std::string said = outcome.reason + "\n" + join(outcome.last_lines, "\n");
  const std::size_t start = said.rfind(complaint);
  if (start == std::string::npos) return "";
  std::string name = said.substr(start + complaint.size());
  name.resize(std::min(name.find_first_of(".'"), name.size()));
  const fs::path folder = script.is_folder ? script.path : fs::path(script.path).parent_path().string();
  const auto is_in = [&](const fs::path& place) {
    std::error_code absent;
    return fs::exists(place / (name + ".py"), absent) || fs::is_directory(place / name, absent);
  };
  const bool is_local = is_in(folder) || is_in(".");
  if (!is_local)
    return fmt::format("if {} is a package that the image lacks, --pip or --requirements installs it", name);
  if (script.is_folder && is_in(folder)) return "";
  const fs::path file = script.is_folder ? folder / script.options.main : fs::path(script.path);
  return fmt::format(
      "{} is on this machine, but was not delivered; `muster run [flags] -- {} {}` runs in a copy of the whole current "
      "folder",
      name, script.options.python, fs::proximate(file).string());
}

std::string advice_on_command(const std::string& word) {
  if (std::error_code absent; !fs::is_regular_file(word, absent))
    return contains(word, " ") ? "no shell reads the command, so give it as separate words, or as `-- sh -c '...'`"
                               : "";
  if (word.ends_with(".py")) return fmt::format("name the interpreter too, as in `-- python3 {}`", word);
  if (!contains(word, "/")) return fmt::format("a program in this folder is called as ./{}", word);
  std::string first_line;
  std::getline(std::ifstream(word), first_line);
  return first_line.starts_with("#!") && first_line.ends_with('\r')
             ? word + " has Windows line ends, so its first line names no interpreter; save it with plain ones"
             : "";
}

}  // namespace

Task<std::vector<std::string>> remarks_on(Script script, const std::vector<Entry>& entries) {
  std::int64_t files = 0;
  std::uint64_t size = 0;
  std::vector<std::string> secrets;
  for (const Entry& entry : entries) {
    if (entry.type != Entry::Type::file) continue;
    ++files;
    size += entry.size;
    if (may_be_secret(entry.path)) secrets.push_back(entry.path);
  }
  std::vector<std::string> remarks{fmt::format("delivering {} ({})", counted(files, "file"), format_bytes(size))};
  if (script.is_folder && !script.is_project) {
    if (const std::vector<std::string> ignored = co_await ignored_among(script.path, entries); !ignored.empty()) {
      remarks.push_back(fmt::format(
          "that includes what git ignores: {}; name it in {}, or use `muster run -- COMMAND` in that folder",
          some_of(ignored), ignore_file));
    }
  }
  if (!secrets.empty())
    remarks.push_back(
        fmt::format("that includes likely secrets: {}; {} can leave them out", some_of(secrets), ignore_file));
  co_return remarks;
}

std::string advice_on_failure(const Script& script, const Outcome& outcome) {
  const bool has_not_started = script.is_project && (outcome.status == 126 || outcome.status == 127);
  return has_not_started ? advice_on_command(script.arguments.front()) : advice_on_missing_module(script, outcome);
}

}  // namespace muster
