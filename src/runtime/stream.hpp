#pragma once

#include <memory>
#include <string_view>

#include "muster/task.hpp"
#include "runtime/file.hpp"

namespace muster {

/// Bytes in both directions. One read and one write may be under way at a time. Failures throw `Error`.
/// After a cancelled call the stream is good only for destruction.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  /// Some bytes, valid until the next read; empty at the end.
  virtual Task<std::string_view> read() = 0;
  virtual Task<> write(std::string_view bytes) = 0;
};

/// A pipe, socket or other pollable descriptor, which it owns and makes non-blocking.
/// A cancelled read loses nothing, and may be tried again.
class AsyncFd : public ByteStream {
 public:
  explicit AsyncFd(Fd fd);
  AsyncFd(AsyncFd&& other) noexcept;
  ~AsyncFd() override;

  Task<std::string_view> read() override;
  /// For sockets only, where a closed peer can be an error instead of SIGPIPE.
  Task<> write(std::string_view bytes) override;
  Task<> readable();
  Task<> writable();
  /// What can be read without waiting; empty if nothing.
  std::string_view read_now();
  /// Whether a read has met the end.
  [[nodiscard]] bool ended() const noexcept;
  [[nodiscard]] int get() const noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace muster
