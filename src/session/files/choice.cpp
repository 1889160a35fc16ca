#include "session/files/choice.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <unordered_set>

#include "agent/files/tree.hpp"
#include "plan/document.hpp"
#include "process/local_launcher.hpp"
#include "runtime/worker.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool is_there(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

/// Gives the items that git has printed with -z.
Task<Paths> ask_git(std::string folder, Paths words, std::string input = "") {
  const bool may_find_none = std::count(words.begin(), words.end(), "check-ignore") > 0;
  words.insert(words.begin(), "git");
  Captured said;
  const auto keep = [&](Origin from, std::string_view bytes) -> Task<> {
    (from.stream == Stream::err ? said.err : said.out) += bytes;
    co_return;
  };
  const auto give = [&]() -> Task<std::string> { co_return std::exchange(input, {}); };
  LocalLauncher here({{"GIT_FLUSH", "0"}, {"GIT_OPTIONAL_LOCKS", "0"}}, folder);
  said.exit = co_await here.run({.argv = std::move(words)}, {keep, give});
  if (said.exit.kind == Exit::Kind::not_run)
    throw InputError(fmt::format("muster needs git to apply the rules of .gitignore and {}; install it", ignore_file));
  if (!said.exit.ok() && !(may_find_none && said.exit.status == 1))
    throw InputError(fmt::format("git cannot tell which files to deliver: it {}", said.complaint()));
  Paths items = split(said.out, '\0');
  if (!items.empty()) items.pop_back();
  co_return items;
}

/// Runs `work` with the path of an empty repository, in which git applies rules to any folder.
Task<Paths> with_repository(std::string rules, std::function<Task<Paths>(std::string)> work) {
  const std::string path = co_await shield(run_blocking([rules = std::move(rules)] {
    const std::string made = fs::temp_directory_path() / ("muster-" + random_token(12));
    for (const char* part : {"/.git/objects", "/.git/refs"}) make_private_folder(made + part);
    replace_file(made + "/.git/HEAD", "ref: refs/heads/main\n");
    replace_file(made + "/.git/rules", rules);
    return made;
  }));
  co_return co_await finally(work(path), run_blocking([path] { remove_tree(path); }), std::chrono::seconds(10));
}

Task<Paths> seen_by_git(fs::path folder) {
  bool is_in_repository = false;
  for (fs::path each = folder; each != each.root_path(); each = each.parent_path())
    is_in_repository = is_in_repository || is_there(each / ".git");
  Paths listing{"ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard"};
  Paths items = is_in_repository ? co_await ask_git(folder, listing) : Paths();
  // A folder that its repository ignores as a whole counts as one that has none.
  if (items.empty()) {
    items = co_await with_repository("", [&](const std::string& repository) {
      listing.insert(listing.begin(), {"--git-dir=" + repository + "/.git", "--work-tree=."});
      return ask_git(folder, listing);
    });
  }
  Paths paths;
  for (const std::string& item : items) {
    const std::string path = item.substr(item.starts_with('?') ? 2 : item.find('\t') + 1);
    // git names a submodule, or a repository within this one, and not its files.
    const bool is_repository = path.ends_with('/') || (!item.starts_with('?') && item.compare(2, 6, "160000") == 0);
    if (!is_repository) {
      paths.push_back(path);
    } else if (is_there(folder / path / ".git")) {
      for (const std::string& inner : co_await seen_by_git(folder / path)) paths.push_back(fs::path(path) / inner);
    }
  }
  co_return paths;
}

/// Folders end in a slash, as git needs them to.
Paths all_below(const std::string& folder) {
  Paths paths;
  for (const agent::Entry& entry : agent::scan(folder)) {
    if (entry.path != ".") paths.push_back(entry.path + (entry.type == agent::Entry::Type::folder ? "/" : ""));
  }
  return paths;
}

Task<Paths> ignored_among(const Paths& paths, std::string rules_file) {
  std::string input;
  // Without the dot, a name that begins with a colon would mean something to git.
  for (const std::string& path : paths) input.append("./").append(path).push_back('\0');
  const std::string rules = co_await run_blocking([rules_file] { return as_utf8_lines(read_file(rules_file)); });
  co_return co_await with_repository(rules, [&](const std::string& repository) {
    return ask_git(repository, {"-c", "core.excludesFile=.git/rules", "check-ignore", "--no-index", "-z", "--stdin"},
                   input);
  });
}

}  // namespace

Task<Chosen> choose_files(Transfer transfer) {
  if (transfer.choice == Transfer::Choice::all) co_return std::nullopt;
  const fs::path folder = co_await run_blocking([path = transfer.local] {
    std::error_code absent;
    return fs::is_directory(path, absent) ? fs::canonical(path, absent) : fs::path();
  });
  const bool has_rules = is_there(folder / ignore_file);
  const bool is_project = transfer.choice == Transfer::Choice::project;
  if (folder.empty() || (!is_project && !has_rules && transfer.left_out.empty())) co_return std::nullopt;

  Paths paths =
      is_project ? co_await seen_by_git(folder) : co_await run_blocking([folder] { return all_below(folder); });
  std::unordered_set<std::string> ignored;
  for (const std::string& path : has_rules ? co_await ignored_among(paths, folder / ignore_file) : Paths())
    ignored.insert(path.substr(2));
  std::erase_if(paths, [&](const std::string& path) {
    const auto holds_it = [&](const std::string& left) {
      return path.starts_with(left) && (path.size() == left.size() || path[left.size()] == '/');
    };
    return ignored.contains(path) || std::any_of(transfer.left_out.begin(), transfer.left_out.end(), holds_it);
  });
  for (std::string& path : paths) {
    if (path.ends_with('/')) path.pop_back();
  }
  co_return paths;
}

}  // namespace muster
