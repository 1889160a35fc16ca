#include "runtime/file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "muster/error.hpp"

namespace muster {
namespace fs = std::filesystem;

std::string errno_text(int number) { return std::generic_category().message(number); }

void throw_errno(const std::string& what) { throw Error(what + ": " + errno_text(errno)); }

void Fd::close() noexcept {
  if (number_ >= 0) ::close(release());
}

Fd open_file(const std::string& path, int flags) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file) throw_errno("cannot open " + path);
  return file;
}

Fd open_scratch_file() {
  const std::string folder = environment_value("TMPDIR");
  std::string path = (folder.empty() ? "/tmp" : folder) + "/muster-XXXXXX";
  Fd file(::mkostemp(path.data(), O_CLOEXEC));
  if (!file) throw_errno("cannot create " + path);
  ::unlink(path.c_str());
  return file;
}

std::string read_up_to(int fd, std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const std::size_t had = bytes.size();
    bytes.resize(had + std::min(size - had, std::max<std::size_t>(had, 65536)));
    const ssize_t count = ::read(fd, bytes.data() + had, bytes.size() - had);
    if (count < 0 && errno == EAGAIN) {  // Whoever shares our stdin may have made it non-blocking.
      pollfd readable{.fd = fd, .events = POLLIN, .revents = 0};
      ::poll(&readable, 1, -1);
    } else if (count < 0 && errno != EINTR) {
      throw Error(errno_text(errno));
    }
    bytes.resize(had + std::max<ssize_t>(count, 0));
    if (count == 0) break;
  }
  return bytes;
}

std::string read_at(int fd, std::size_t offset, std::size_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(fd, bytes.data(), size, static_cast<off_t>(offset));
  if (count < 0) throw_errno("cannot read a file");
  bytes.resize(count);
  return bytes;
}

int write_fully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

std::string read_file(const std::string& path, std::size_t limit) {
  // stdin is read directly. Opening /dev/stdin fails for a socket, and for another user's pipe, as in a container.
  const bool is_stdin = path == "/dev/stdin";
  const Fd file = is_stdin ? Fd() : open_file(path, O_RDONLY);
  std::string content;
  try {
    content = read_up_to(is_stdin ? STDIN_FILENO : file.get(), limit + 1);
  } catch (const Error& error) {
    throw Error("cannot read " + path + ": " + error.what());
  }
  if (content.size() > limit)
    throw Error(path + " is larger than the limit of " + std::to_string(limit >> 20) + " MiB");
  return content;
}

void replace_file(const std::string& path, std::string_view content) {
  const std::string draft = path + ".new";
  int error = write_fully(open_file(draft, O_WRONLY | O_CREAT | O_TRUNC).get(), content);
  if (error == 0 && ::rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return;
  ::unlink(draft.c_str());
  throw Error("cannot write " + path + ": " + errno_text(error));
}

void make_private_folder(const std::string& path) {
  fs::path partial;
  for (const fs::path& part : fs::path(path)) {
    partial /= part;
    if (::mkdir(partial.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot create " + partial.string());
  }
}

void remove_tree(const std::string& path) noexcept {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error) return;
  // Entries cannot be removed from a folder without write permission, so grant that and try again.
  ::chmod(path.c_str(), 0700);
  for (fs::recursive_directory_iterator entry(path, error); !error && entry != fs::end(entry); entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error))) ::chmod(entry->path().c_str(), 0700);
  }
  fs::remove_all(path, error);
}

std::string environment_value(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

}  // namespace muster
