#pragma once

// Descriptors and blocking file calls. Code on the loop must make the blocking calls through a `Worker`.

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace muster {

/// Throws `Error` with `what` and the text of `errno`.
[[noreturn]] void throw_errno(const std::string& what);
std::string errno_text(int number);

class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) noexcept : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd() { close(); }

  [[nodiscard]] int get() const noexcept { return number_; }
  explicit operator bool() const noexcept { return number_ >= 0; }
  int release() noexcept { return std::exchange(number_, -1); }
  void close() noexcept;

 private:
  int number_ = -1;
};

/// Opens with close-on-exec. A new file is private to its owner.
Fd open_file(const std::string& path, int flags);
/// Opens a file in `$TMPDIR` that has no name, so nothing is left when muster is killed.
Fd open_scratch_file();
/// Reads until it has `size` bytes or the file ends.
std::string read_up_to(int fd, std::size_t size);
std::string read_at(int fd, std::size_t offset, std::size_t size);
/// Writes all of `bytes`, and waits if `fd` is non-blocking and full. Returns 0 or an `errno` value.
[[nodiscard]] int write_fully(int fd, std::string_view bytes);
std::string read_file(const std::string& path, std::size_t limit = std::size_t{16} << 20);
/// Replaces the file atomically: readers see the old content or the new, never a mix.
void replace_file(const std::string& path, std::string_view content);
/// Makes the folder and its parents; new ones are private to their owner.
void make_private_folder(const std::string& path);
/// Removes a folder tree, read-only parts included. Links are not followed.
void remove_tree(const std::string& path) noexcept;

/// The variable's value, or empty.
std::string environment_value(const std::string& name);

}  // namespace muster
