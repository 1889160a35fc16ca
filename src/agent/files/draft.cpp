#include "agent/files/draft.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "agent/protocol/handshake.hpp"

namespace muster::agent {
namespace {

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

void make_folders(const std::string& path) {
  if (::mkdir(path.c_str(), 0777) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && path != ".") make_folders(parent_of(path));
  if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) throw_errno("cannot write " + path);
}

bool has_content(const std::string& path, const struct stat& status, const Entry& entry) try {
  return S_ISREG(status.st_mode) && static_cast<std::uint64_t>(status.st_size) == entry.size && !entry.detail.empty() &&
         checksum_of(whole_file(path)) == entry.detail;
} catch (const Error&) {
  return false;
}

std::array<timespec, 2> times_of(const Entry& entry) {
  const timespec given{entry.modified / 1'000'000'000, entry.modified % 1'000'000'000};
  return {timespec{0, UTIME_OMIT}, entry.modified > 0 ? given : timespec{0, UTIME_NOW}};
}

}  // namespace

Draft::Draft(const std::string& target, std::vector<Entry> entries, bool follows_links)
    : entries_(std::move(entries)), token_(random_name(4)) {
  if (entries_.empty() || entries_.front().path != ".") throw Error("the list of files has no root");
  std::string root = target;
  while (root.size() > 1 && root.ends_with('/')) root.pop_back();
  make_folders(parent_of(root));
  try {
    std::map<std::string, Place> folders;
    for (std::uint32_t number = 0; number < entries_.size(); ++number) {
      const Entry& entry = entries_[number];
      Place place{root};
      if (number > 0) {
        const std::string name = entry.path.substr(entry.path.rfind('/') + 1);
        const auto parent = folders.find(parent_of(entry.path));
        if (parent == folders.end() || name.empty() || name == "." || name == ".." || name.find('\0') != name.npos)
          throw Error("the list of files holds \"" + entry.path + "\", which is outside what was asked for");
        place = {parent->second.path + "/" + name, parent->second.is_hidden};
      }
      place = prepare(number, std::move(place), follows_links);
      if (entry.type == Entry::Type::folder) folders[entry.path] = std::move(place);
    }
  } catch (const Error&) {
    discard();
    throw;
  }
}

Draft::~Draft() { discard(); }

void Draft::discard() noexcept {
  for (const auto& rename : renames_) remove_tree(rename.first);
}

Draft::Place Draft::prepare(std::uint32_t number, Place place, bool follows_links) {
  const Entry& entry = entries_[number];
  const bool is_folder = entry.type == Entry::Type::folder;
  const std::string shown = place.path;
  if (!place.is_hidden) {
    struct stat status{};
    if (::fstatat(AT_FDCWD, shown.c_str(), &status, is_folder && follows_links ? 0 : AT_SYMLINK_NOFOLLOW) == 0) {
      if (is_folder != S_ISDIR(status.st_mode)) throw Error(shown + (is_folder ? " is not a folder" : " is a folder"));
      if (is_folder) return place;
      if (entry.type == Entry::Type::file && has_content(shown, status, entry)) {
        unchanged_.emplace_back(shown, number);
        return place;
      }
    }
    place = {parent_of(shown) + "/.muster-" + token_ + "-" + std::to_string(number), true};
    renames_.emplace_back(place.path, shown);
  }
  if (entry.type == Entry::Type::file) {
    lacking_.push_back(number);
    paths_.push_back(place.path);
  } else if ((is_folder ? ::mkdir(place.path.c_str(), (entry.mode & 0777) | 0700)
                        : ::symlink(entry.detail.c_str(), place.path.c_str())) != 0) {
    throw_errno("cannot write " + shown);
  }
  return place;
}

void Draft::write(std::string_view message) {
  for (Reader reader(message); !reader.at_end();) {
    if (written_ == lacking_.size()) throw Error("more files have come than were asked for");
    const std::string& name = entries_[lacking_[written_]].path;
    const auto fail = [&](int error) {
      throw Error("cannot write " + (name == "." ? renames_.front().second : name) + ": " + errno_text(error));
    };
    if (!file_) file_ = Fd(::open(paths_[written_].c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file_) fail(errno);
    const auto bytes = reader.next<std::string_view>();
    checksum_->add(bytes);
    if (const int error = write_fully(file_.get(), bytes)) fail(error);
    if (bytes.empty()) finish_file(reader.bytes(Checksum::size));
  }
}

void Draft::finish_file(std::string_view checksum) {
  const Entry& entry = entries_[lacking_[written_]];
  const std::string own = checksum_->finish();
  if (own != checksum || (!entry.detail.empty() && own != entry.detail)) {
    throw Error((entry.path == "." ? "the file" : entry.path) +
                " did not arrive whole, or has changed meanwhile: its checksum differs");
  }
  ::fchmod(file_.get(), entry.mode & 0777);
  if (entry.modified > 0) ::futimens(file_.get(), times_of(entry).data());
  // A network file system may say only now that it is full.
  if (::close(file_.release()) != 0) throw_errno("cannot write " + entry.path);
  ++written_;
}

void Draft::rewind() {
  file_.close();
  checksum_->finish();
  for (std::size_t at = 0; at <= written_ && at < paths_.size(); ++at) ::unlink(paths_[at].c_str());
  written_ = 0;
}

void Draft::commit() {
  if (written_ < lacking_.size()) throw Error("not all of the files have arrived");
  for (const auto& [path, number] : unchanged_) {
    ::chmod(path.c_str(), entries_[number].mode & 0777);
    ::utimensat(AT_FDCWD, path.c_str(), times_of(entries_[number]).data(), 0);
  }
  for (; !renames_.empty(); renames_.pop_back()) {
    const auto& [hidden, name] = renames_.back();
    if (::rename(hidden.c_str(), name.c_str()) != 0) throw_errno("cannot write " + name);
  }
}

}  // namespace muster::agent
