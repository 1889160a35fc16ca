#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "muster/task.hpp"
#include "runtime/file.hpp"

namespace muster {

/// A stream of bytes in both directions. One read and one write may be under way at a time. Failures throw `Error`.
/// After a call has been cancelled, the stream must not be used again, only destroyed.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  /// Returns some bytes, which are valid until the next read, or an empty view at the end of the stream.
  virtual Task<std::string_view> read() = 0;
  virtual Task<> write(std::string_view bytes) = 0;
};

/// Writes all that `from` gives to `to`, until `from` ends. `on_piece` hears of each piece before it is written.
Task<> pour(ByteStream& from, ByteStream& to, std::function<void()> on_piece = {});

/// A stream over a pipe, socket or other pollable descriptor. It owns the descriptor, and makes it non-blocking.
/// A cancelled read loses nothing, and may be tried again.
class AsyncFd : public ByteStream {
 public:
  explicit AsyncFd(Fd fd);
  AsyncFd(AsyncFd&& other) noexcept;
  ~AsyncFd() override;

  Task<std::string_view> read() override;
  /// Works only on sockets, because only there can a closed peer be reported as an error instead of by SIGPIPE.
  Task<> write(std::string_view bytes) override;
  Task<> readable();
  Task<> writable();
  /// Returns what can be read without waiting, which may be nothing.
  std::string_view read_now();
  /// Whether a read has reached the end of the stream.
  [[nodiscard]] bool ended() const noexcept;
  [[nodiscard]] int get() const noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
