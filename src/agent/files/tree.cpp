#include "agent/files/tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>

namespace muster::agent {
namespace {

constexpr std::uint64_t piece = 120 << 10;

/// They are sorted. It gives nothing, and sets errno, if the folder cannot be read.
std::optional<std::vector<std::string>> names_in(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  if (!listing) return std::nullopt;
  std::vector<std::string> names;
  while (const dirent* item = ::readdir(listing.get())) {
    if (const std::string_view name = item->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

Entry entry_at(const std::string& root, std::string path) {
  const std::string place = path_below(root, path);
  struct stat status{};
  if (::lstat(place.c_str(), &status) != 0) throw_errno("cannot read " + place);
  return entry_for(root, std::move(path), status);
}

std::optional<Found> look_at(const std::string& folder, const std::string& path) {
  const std::string place = folder + "/" + path;
  struct stat status{};
  if (::lstat(place.c_str(), &status) != 0) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> real(::realpath(place.c_str(), nullptr), std::free);
  return Found{path, real ? real.get() : "", S_ISLNK(status.st_mode)};
}

/// The paths below `folder` that a shell would put in the pattern's place, and perhaps some that do not exist.
std::vector<std::string> expand(const std::string& folder, const std::string& pattern) {
  std::vector<std::string> paths{""};
  for (std::size_t start = 0, end = 0; start < pattern.size(); start = end + 1) {
    end = std::min(pattern.find('/', start), pattern.size());
    const std::string step = pattern.substr(start, end - start);
    const char* separator = end < pattern.size() ? "/" : "";
    for (const std::string& parent : std::exchange(paths, {})) {
      if (step.find_first_of("*?[\\") == std::string::npos) {
        paths.push_back((parent + step).append(separator));
        continue;
      }
      for (const std::string& name : names_in((folder + "/").append(parent)).value_or(std::vector<std::string>())) {
        if (::fnmatch(step.c_str(), name.c_str(), FNM_PERIOD) == 0) paths.push_back((parent + name).append(separator));
      }
    }
  }
  return paths;
}

}  // namespace

std::string path_below(const std::string& root, const std::string& path) {
  return path == "." ? root : root + "/" + path;
}

bool stays_below(std::string_view path) {
  return !path.starts_with('/') && ("/" + std::string(path) + "/").find("/../") == std::string::npos;
}

Entry entry_for(const std::string& root, std::string path, const struct stat& status) {
  Entry entry{.type = Entry::Type::other,
              .path = std::move(path),
              .mode = status.st_mode & 0777,
              .modified = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
  if (S_ISDIR(status.st_mode)) {
    entry.type = Entry::Type::folder;
  } else if (S_ISREG(status.st_mode)) {
    entry.type = Entry::Type::file;
    entry.size = status.st_size;
  } else if (S_ISLNK(status.st_mode)) {
    entry.type = Entry::Type::link;
    entry.detail.resize(PATH_MAX);
    entry.detail.resize(
        std::max<ssize_t>(0, ::readlink(path_below(root, entry.path).c_str(), entry.detail.data(), PATH_MAX)));
    entry.detail.shrink_to_fit();
  }
  return entry;
}

std::vector<Entry> scan(const std::string& root, const std::vector<std::string>& only) {
  std::vector<Entry> entries{entry_at(root, ".")};
  for (std::size_t at = 0; at < entries.size(); ++at) {
    if (entries[at].type != Entry::Type::folder) continue;
    const std::string folder = path_below(root, entries[at].path);
    const std::string prefix = at == 0 ? "" : entries[at].path + "/";
    const std::optional<std::vector<std::string>> names = at == 0 && !only.empty() ? only : names_in(folder);
    if (!names) throw_errno("cannot read " + folder);
    for (const std::string& name : *names) entries.push_back(entry_at(root, prefix + name));
  }
  return entries;
}

std::vector<Found> find(const Wanted& wanted) {
  if (std::optional<Found> itself = look_at(wanted.folder, wanted.pattern)) return {std::move(*itself)};
  std::vector<Found> matches;
  for (const std::string& path : wanted.expands ? expand(wanted.folder, wanted.pattern) : std::vector<std::string>()) {
    if (std::optional<Found> match = look_at(wanted.folder, path)) matches.push_back(std::move(*match));
  }
  return matches;
}

void clear_the_way(const Put& put) {
  for (const std::string& path : put.removed) {
    if (!stays_below(path)) throw Error(path + " is outside what was asked for");
    const std::string place = put.target + "/" + path;
    // With its slash, the path of a link would stand for the link's target.
    if (place.ends_with('/')) remove_tree(place.substr(0, place.size() - 1));
    if (!place.ends_with('/')) std::ignore = std::remove(place.c_str());
  }
  const std::string folder = put.target + "/" + put.pruned;
  if (put.pruned.empty() || !stays_below(put.pruned) || ::access(folder.c_str(), F_OK) != 0) return;
  std::map<std::string, std::string> wanted;
  for (const Entry& entry : put.entries) wanted[put.target + "/" + entry.path] = encode(entry.type);
  for (const Entry& entry : scan(folder)) {
    const std::string place = path_below(folder, entry.path);
    if (wanted[place] != encode(entry.type)) remove_tree(place);
  }
}

Slice whole_file(const std::string& path) {
  // Something that has taken the file's place, such as a FIFO, must not block this.
  Fd file = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) throw Error(path + " is no longer a file");
  return {std::make_shared<Fd>(std::move(file)), 0, static_cast<std::uint64_t>(status.st_size)};
}

std::string checksum_of(const Slice& slice, const std::function<void(std::string_view)>& each) {
  Checksum checksum;
  for (std::uint64_t done = 0; done < slice.size;) {
    const std::string bytes = read_at(slice.file->get(), slice.offset + done, std::min(piece, slice.size - done));
    if (bytes.empty()) break;
    checksum.add(bytes);
    if (each) each(bytes);
    done += bytes.size();
  }
  return checksum.finish();
}

std::string ContentReader::next() {
  std::string message;
  while (done_ < count_ && message.size() < piece) {
    if (!rest_) rest_ = open_(done_);
    // A file that grows meanwhile is sent as long as it was, and one that shrinks as far as it goes.
    const std::string bytes = read_at(rest_->file->get(), rest_->offset, std::min(piece - message.size(), rest_->size));
    put(message, bytes);
    checksum_.add(bytes);
    rest_->offset += bytes.size();
    rest_->size -= bytes.size();
    if (!bytes.empty()) continue;
    message += checksum_.finish();
    rest_.reset();
    ++done_;
  }
  return message;
}

}  // namespace muster::agent
