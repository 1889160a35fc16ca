#include "runtime/stream.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <cerrno>

#include "muster/asio.hpp"
#include "muster/runtime.hpp"

namespace muster {

using Descriptor = boost::asio::posix::stream_descriptor;

struct AsyncFd::State {
  Task<> wait(Descriptor::wait_type what) {
    const auto [error] = co_await descriptor.async_wait(what, use_task);
    if (error) throw Error("cannot wait for a descriptor: " + error.message());
  }

  Descriptor descriptor;
  // The buffer grows only when a read fills it, so idle streams use little memory.
  std::string buffer = std::string(1024, '\0');
  bool filled = false;
  bool ended = false;
};

AsyncFd::AsyncFd(Fd fd) {
  ::fcntl(fd.get(), F_SETFL, ::fcntl(fd.get(), F_GETFL) | O_NONBLOCK);
  state_ = std::make_unique<State>(State{Descriptor(io_context(), fd.get())});
  fd.release();
}

AsyncFd::AsyncFd(AsyncFd&& other) noexcept = default;
AsyncFd::~AsyncFd() = default;

bool AsyncFd::ended() const noexcept { return state_->ended; }
int AsyncFd::get() const noexcept { return state_->descriptor.native_handle(); }
Task<> AsyncFd::readable() { return state_->wait(Descriptor::wait_read); }
Task<> AsyncFd::writable() { return state_->wait(Descriptor::wait_write); }

std::string_view AsyncFd::read_now() {
  std::string& buffer = state_->buffer;
  if (state_->filled) buffer.resize(65536);
  const ssize_t count = ::read(get(), buffer.data(), buffer.size());
  state_->filled = count == static_cast<ssize_t>(buffer.size());
  if (count > 0) return {buffer.data(), static_cast<std::size_t>(count)};
  if (count == 0 || errno == ECONNRESET) {
    state_->ended = true;
  } else if (errno != EAGAIN && errno != EINTR) {
    throw_errno("cannot read");
  }
  return {};
}

Task<std::string_view> AsyncFd::read() {
  co_await yield();  // Otherwise a source that is always ready would starve the other tasks.
  while (true) {
    const std::string_view bytes = read_now();
    if (!bytes.empty() || state_->ended) co_return bytes;
    co_await readable();
  }
}

Task<> AsyncFd::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      co_await writable();
    } else if (errno != EINTR) {
      throw_errno("cannot write");
    }
  }
}

Task<> pour(ByteStream& from, ByteStream& to, std::function<void()> on_piece) {
  for (auto bytes = co_await from.read(); !bytes.empty(); bytes = co_await from.read()) {
    if (on_piece) on_piece();
    co_await to.write(bytes);
  }
}

}  // namespace muster
