#include "jobs/submit/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "muster/error.hpp"
#include "runtime/text.hpp"
#include "session/files/package.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

constexpr std::size_t piece = std::size_t{1} << 20;
using Archive = std::unique_ptr<archive, int (*)(archive*)>;

void check(const Archive& tar, la_ssize_t result) {
  if (result >= ARCHIVE_OK || result == ARCHIVE_WARN) return;
  const char* reason = archive_error_string(tar.get());
  throw Error(std::string("tar: ") + (reason == nullptr ? "damaged archive" : reason));
}

void add_entry(const Archive& tar, const fs::path& path, const fs::path& name) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) throw_errno("cannot read " + path.string());
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)) return;
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
  archive_entry_copy_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), status.st_mode & (S_IFMT | 0777));
  archive_entry_set_mtime(entry.get(), status.st_mtime, 0);
  archive_entry_set_size(entry.get(), S_ISREG(status.st_mode) ? status.st_size : 0);
  if (S_ISLNK(status.st_mode)) archive_entry_copy_symlink(entry.get(), fs::read_symlink(path).c_str());
  check(tar, archive_write_header(tar.get(), entry.get()));
  if (!S_ISREG(status.st_mode)) return;
  const Fd file = open_file(path, O_RDONLY);
  for (std::string bytes; !(bytes = read_up_to(file.get(), piece)).empty();) {
    check(tar, archive_write_data(tar.get(), bytes.data(), bytes.size()));
  }
}

/// Whether a relative path cannot leave the folder that it starts in.
bool stays_below(const fs::path& path) { return path.is_relative() && std::count(path.begin(), path.end(), "..") == 0; }

/// Where an entry goes below `staged`, which stands for `root`.
fs::path place_of(const char* name, const std::string& root, const fs::path& staged) {
  const fs::path path = name == nullptr ? "/" : name;
  const fs::path below = path.lexically_normal().lexically_relative(root);
  if (!stays_below(path) || !stays_below(below) || below.empty()) {
    throw Error("the archive holds \"" + path.string() + "\", which is outside what was asked for");
  }
  return below == "." ? staged : staged / below;
}

Unpacked extract(int tar_file, const std::string& root, const fs::path& staged) {
  Unpacked unpacked;
  const Archive tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  ::lseek(tar_file, 0, SEEK_SET);
  check(tar, archive_read_open_fd(tar.get(), tar_file, piece));
  archive_entry* entry = nullptr;
  for (int result = 0; (result = archive_read_next_header(tar.get(), &entry)) != ARCHIVE_EOF;) {
    check(tar, result);
    const fs::path place = place_of(archive_entry_pathname(entry), root, staged);
    const char* link = archive_entry_symlink(entry);
    fs::create_directories(place.parent_path());
    if (archive_entry_hardlink(entry) != nullptr) {
      fs::create_hard_link(place_of(archive_entry_hardlink(entry), root, staged), place);
    } else if (archive_entry_filetype(entry) == AE_IFDIR) {
      fs::create_directories(place);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      const Fd file = open_file(place, O_WRONLY | O_CREAT | O_EXCL);
      check(tar, archive_read_data_into_fd(tar.get(), file.get()));
      ::fchmod(file.get(), (archive_entry_perm(entry) & 0755) | 0600);
    } else if (link != nullptr && stays_below(link) && place != staged) {
      fs::create_symlink(link, place);
    } else {
      unpacked.left_out.emplace_back(archive_entry_pathname(entry));
    }
  }
  return unpacked;
}

void move_into_place(const fs::path& from, const fs::path& to) {
  if (!fs::is_directory(fs::symlink_status(from)) || !fs::is_directory(fs::symlink_status(to))) {
    fs::rename(from, to);
    return;
  }
  for (const fs::path& child : std::vector<fs::path>(fs::directory_iterator(from), {})) {
    move_into_place(child, to / child.filename());
  }
}

}  // namespace

Fd tar_of(const std::string& folder, const Chosen& chosen) {
  Fd file = open_scratch_file();
  const Archive tar(archive_write_new(), archive_write_free);
  check(tar, archive_write_set_format_gnutar(tar.get()));  // It keeps names as bytes, whatever the locale.
  check(tar, archive_write_open_fd(tar.get(), file.get()));
  for (const agent::Entry& entry : entries_of(folder, chosen))
    add_entry(tar, fs::path(folder) / entry.path, entry.path);
  check(tar, archive_write_close(tar.get()));
  return file;
}

Parcel parcel_of(const std::string& path, std::size_t limit, const Chosen& chosen) try {
  const fs::file_status status = fs::status(path);
  if (!fs::exists(status)) throw Error(path + " does not exist");
  if (!fs::is_directory(status) && !fs::is_regular_file(status)) throw Error(path + " is neither a file nor a folder");
  Parcel parcel{fs::is_directory(status), static_cast<unsigned>(status.permissions()) & 0777};
  if (parcel.is_folder) {
    // A folder that is far too large is not copied first.
    for (const agent::Entry& entry : entries_of(path, chosen)) parcel.size += entry.size;
    if (parcel.size > limit) return parcel;
  }
  const Fd file = parcel.is_folder ? tar_of(path, chosen) : open_file(path, O_RDONLY);
  parcel.size = ::lseek(file.get(), 0, SEEK_END);
  if (parcel.size <= limit) parcel.bytes = read_at(file.get(), 0, parcel.size);
  return parcel;
} catch (const fs::filesystem_error& error) {
  throw Error("cannot read " + path + ": " + error.code().message());
}

Unpacked unpack(int tar_file, const std::string& root, const std::string& target) {
  const fs::path staging = fs::absolute(target).parent_path() / (".muster-" + random_token(8));
  Unpacked unpacked;
  std::string problem;
  try {
    fs::create_directories(staging);
    unpacked = extract(tar_file, root, staging / "new");
    if (!fs::exists(staging / "new")) throw Error(root + " is neither a file nor a folder");
    move_into_place(staging / "new", target);
  } catch (const fs::filesystem_error& error) {
    problem = "cannot write " + target + ": " + error.code().message();
  } catch (const Error& error) {
    problem = error.what();
  }
  remove_tree(staging);
  if (!problem.empty()) throw Error(problem);
  return unpacked;
}

}  // namespace muster
