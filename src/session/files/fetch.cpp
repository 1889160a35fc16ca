#include "session/files/fetch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "runtime/text.hpp"
#include "runtime/worker.hpp"
#include "session/files/transfer.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

/// The words of an exec travel in its URL, which has a limit.
constexpr std::size_t names_at_once = 40;

// It takes a folder, a pattern and whether to expand that, any number of times. For each match it prints a letter, the
// path and the real path, and after each pattern a full stop. Every word ends in a NUL.
constexpr std::string_view find_script = R"sh(start=$(pwd) IFS=
show() {
  if [ -h "$1" ]; then kind=l real=$([ ! -e "$1" ] || readlink -f "$1")
  elif [ -e "$1" ]; then kind=f real=$(cd "${1%/*}" && pwd -P)/${1##*/}
  else return 1
  fi
  printf '%s\0%s\0%s\0' $kind "${1#./}" "$real"
}
while [ $# -gt 0 ]; do
  if cd "$start" && cd "$1" 2>/dev/null && ! show "./$2" && [ "$3" = expand ]; then
    for match in ./$2; do show "$match"; done
  fi
  printf '.\0'
  shift 3
done)sh";

bool is_within(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder.ends_with('/') ? folder : folder + "/");
}

std::string normal(const std::string& path) {
  const fs::path plain = (fs::path(path) / "").lexically_normal();
  return plain == plain.root_path() ? plain : plain.parent_path();
}

/// Makes `link` lead to `target` by a relative path. It blocks.
void link_to(const std::string& link, const std::string& target) try {
  fs::remove(link);
  fs::create_symlink(fs::relative(target, fs::path(link).parent_path()), link);
} catch (const fs::filesystem_error& error) {
  throw Error("cannot write " + link + ": " + error.code().message());
}

}  // namespace

Task<std::vector<std::vector<Found>>> find_in(Launcher& launcher, std::vector<Wanted> wanted) {
  std::vector<std::vector<Found>> all;
  while (all.size() < wanted.size()) {
    const std::size_t end = std::min(all.size() + names_at_once, wanted.size());
    std::vector<std::string> arguments;
    for (std::size_t at = all.size(); at < end; ++at)
      arguments.insert(arguments.end(),
                       {wanted[at].folder, wanted[at].pattern, wanted[at].expands ? "expand" : "keep"});
    Captured result;
    const auto keep = [&](Stream stream, std::string_view bytes) -> Task<> {
      (stream == Stream::err ? result.err : result.out) += bytes;
      co_return;
    };
    result.exit = co_await launcher.run(shell_command(find_script, arguments), {.output = keep});
    const std::vector<std::string> words = split(result.out, '\0');
    std::vector<Found> matches;
    for (std::size_t at = 0; at + 1 < words.size() && all.size() < end; ++at) {
      if (words[at] == ".") {
        all.push_back(std::exchange(matches, {}));
      } else if (at + 2 < words.size()) {
        matches.push_back({words[at + 1], words[at + 2].empty() ? "" : normal(words[at + 2]), words[at] == "l"});
        at += 2;
      }
    }
    if (!result.exit.ok() || all.size() < end) {
      result.out.clear();
      throw CausedError(result.exit.cause, "the search for the files " + result.complaint());
    }
  }
  co_return all;
}

bool Fetcher::is_in_bounds(const std::string& real_path) const {
  return std::any_of(bounds_.begin(), bounds_.end(),
                     [&](const std::string& bound) { return is_within(real_path, bound); });
}

Task<> Fetcher::fetch(std::vector<std::pair<Found, std::string>> all) {
  // What keeps its name, from one folder into one folder, can travel together.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> together;
  for (const auto& [found, local] : all) {
    const fs::path real = found.real_path;
    if (real.empty()) {
      notice_(fmt::format("left out {}, a link that leads nowhere", found.path));
    } else if (found.is_link && !is_in_bounds(real)) {
      notice_(fmt::format("left out {}, a link that leads outside, to {}", found.path, found.real_path));
    } else if (real.filename() == fs::path(local).filename()) {
      together[{real.parent_path(), fs::path(local).parent_path()}].push_back(real.filename());
    } else {
      co_await fetch_from(real.parent_path(), {real.filename()}, local, {});
    }
  }
  for (auto& [folders, names] : together) {
    while (!names.empty()) {
      const std::vector<std::string> some(names.end() - std::min<std::ptrdiff_t>(std::ssize(names), names_at_once),
                                          names.end());
      names.resize(names.size() - some.size());
      const fs::path local = folders.second.empty() ? "." : folders.second;
      co_await fetch_from(folders.first, some, some.size() == 1 ? local / some.front() : local, {});
    }
  }
}

/// With one name, `local` is its copy, and with several it is the folder that gets them.
Task<> Fetcher::fetch_from(std::string folder, std::vector<std::string> names, std::string local,
                           std::vector<std::string> outer) {
  const Unpacked unpacked = co_await download(launcher_, folder, names, local);
  const std::string root = normal(names.size() == 1 ? folder + "/" + names.front() : folder);
  const auto copy_of = [&](const std::string& remote) {
    return normal(local / fs::path(remote).lexically_relative(root));
  };
  std::vector<std::string> copied;
  copied.reserve(names.size());
  for (const std::string& name : names) copied.push_back(normal(fs::path(folder) / name));
  outer.insert(outer.end(), copied.begin(), copied.end());

  std::vector<Wanted> wanted;
  wanted.reserve(unpacked.left_out.size());
  for (const std::string& entry : unpacked.left_out) wanted.push_back({folder, entry, false});
  const std::vector<std::vector<Found>> found = co_await find_in(launcher_, wanted);
  for (std::size_t at = 0; at < found.size(); ++at) {
    const std::string& entry = unpacked.left_out[at];
    const std::string place = copy_of(normal(fs::path(folder) / entry));
    const Found link = found[at].empty() ? Found{} : found[at].front();
    const std::string& real = link.real_path;
    if (!link.is_link) {
      notice_(fmt::format("left out {}, which is neither a file nor a folder", entry));
    } else if (real.empty()) {
      notice_(fmt::format("left out {}, a link that leads nowhere", entry));
    } else if (std::any_of(copied.begin(), copied.end(),
                           [&](const std::string& each) { return is_within(real, each); })) {
      co_await run_blocking([place, target = copy_of(real)] { link_to(place, target); });
    } else if (!is_in_bounds(real)) {
      notice_(fmt::format("left out {}, a link that leads outside, to {}", entry, real));
    } else if (std::any_of(outer.begin(), outer.end(),
                           [&](const std::string& each) { return is_within(each, real); })) {
      notice_(fmt::format("left out {}, a link to a folder that holds it", entry));
    } else {
      co_await fetch_from(fs::path(real).parent_path(), {fs::path(real).filename()}, place, outer);
    }
  }

  std::map<std::string, std::string> links;
  for (const std::string& entry : unpacked.links) links[entry] = copy_of(normal(fs::path(folder) / entry));
  if (links.empty()) co_return;
  const auto dangling = co_await run_blocking([links]() mutable {
    std::error_code absent;
    std::erase_if(links, [&](const auto& entry) { return fs::exists(entry.second, absent); });
    return links;
  });
  for (const auto& entry : dangling) notice_(fmt::format("the copy of the link {} leads nowhere", entry.first));
}

}  // namespace muster
