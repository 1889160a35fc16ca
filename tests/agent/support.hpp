#pragma once

#include <sys/socket.h>

#include <array>

#include "runtime/stream.hpp"
#include "support/support.hpp"

namespace muster::agent {

struct SocketPair {
  static std::array<int, 2> make() {
    std::array<int, 2> ends{};
    REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    return ends;
  }
  std::array<int, 2> ends = make();
  AsyncFd near{Fd(ends[0])};
  AsyncFd far{Fd(ends[1])};
};

/// A connection that breaks once `budget` bytes have passed, in either direction.
class Brittle : public ByteStream {
 public:
  Brittle(ByteStream& stream, std::size_t budget) : stream_(stream), budget_(budget) {}

  Task<std::string_view> read() override { co_return spend(co_await stream_.read()); }
  Task<> write(std::string_view bytes) override {
    const std::string_view allowed = spend(bytes);
    co_await stream_.write(allowed);
    if (allowed.size() == bytes.size()) co_return;
    broken.set();
    throw Error("cut");
  }

  Latch broken;

 private:
  std::string_view spend(std::string_view bytes) {
    bytes = bytes.substr(0, budget_);
    budget_ -= bytes.size();
    if (budget_ == 0) broken.set();
    return bytes;
  }

  ByteStream& stream_;
  std::size_t budget_;
};

}  // namespace muster::agent
