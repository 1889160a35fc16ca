#pragma once

#include <unistd.h>

#include <cerrno>

#include "runtime/stream.hpp"

namespace muster::agent {

/// Unlike `AsyncFd::write` it also works on a pipe, since the agent ignores SIGPIPE.
inline Task<> write_to_pipe(AsyncFd& pipe, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(pipe.get(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      co_await pipe.writable();
    } else if (errno != EINTR) {
      throw_errno("cannot write");
    }
  }
}

/// This process's stdin and stdout.
class StandardStream : public ByteStream {
 public:
  Task<std::string_view> read() override { return in_.read(); }
  Task<> write(std::string_view bytes) override { return write_to_pipe(out_, bytes); }

 private:
  AsyncFd in_{Fd(STDIN_FILENO)};
  AsyncFd out_{Fd(STDOUT_FILENO)};
};

}  // namespace muster::agent
