#include "agent/program/sockets.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "runtime/at_exit.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

/// It allows for a first packet that is lost and sent again.
constexpr Duration dial_limit = 2500ms;

Listener listen_at(const std::string& path) {
  ::unlink(path.c_str());
  return Listener::unix_socket(path);
}

/// Returns when the socket's other side has ended, and throws when the channel closes. The start of what that side says
/// is added to `said`.
Task<> splice(Channel& channel, AsyncFd& socket, std::string* said = nullptr) {
  const auto to_channel = [&]() -> Task<> {
    for (std::string_view bytes; !(bytes = co_await socket.read()).empty();) {
      if (said != nullptr && said->size() < small_window) *said += bytes;
      co_await channel.send(Kind::bytes, std::string(bytes));
    }
    co_await channel.send(Kind::end);
  };
  const auto to_socket = [&]() -> Task<> {
    for (bool is_open = true;;) {
      const Message message = co_await channel.receive();
      try {
        if (is_open) co_await socket.write(message.body);
      } catch (const Error&) {
        is_open = false;  // What it had sent before it closed is still to be read.
      }
    }
  };
  co_await race(to_channel(), to_socket());
}

}  // namespace

OwnSocket::OwnSocket(std::string path) : path_(std::move(path)), listener_(listen_at(path_)) {}

OwnSocket::~OwnSocket() { ::unlink(path_.c_str()); }

Task<Fd> dial(Address address) {
  if (!address.host.empty()) co_return co_await connect_to_address(address.host, address.port, dial_limit);
  std::exception_ptr failure;
  for (const char* loopback : {"127.0.0.1", "::1"}) {
    try {
      co_return co_await connect_to_address(loopback, address.port, dial_limit);
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  std::rethrow_exception(failure);
}

Task<> serve_connect(Channel& channel, Address address) {
  AsyncFd connection(co_await dial(std::move(address)));
  co_await channel.send(Kind::done);
  co_await splice(channel, connection);
}

bool is_listened_on(int port) {
  // A listener's line has its port, a remote address of zeros, and the state 0A.
  for (const auto& [path, zeros] : {std::pair("/proc/net/tcp", 8), std::pair("/proc/net/tcp6", 32)}) {
    std::array<char, 64> pattern{};
    std::snprintf(pattern.data(), pattern.size(), ":%04X %0*d:0000 0A ", port, zeros, 0);
    const Fd file(::open(path, O_RDONLY | O_CLOEXEC));
    // Listeners come first, so a busy pod's other sockets need not be read.
    if (file && read_up_to(file.get(), 256 << 10).find(pattern.data()) != std::string::npos) return true;
  }
  return false;
}

Task<> Switchboard::listen(Channel& channel, std::string path) {
  OwnSocket socket(path);
  for (const auto& [name, caller] : std::map(callers_)) {
    if (caller->path == path) co_await channel.send(Kind::caller, name);
  }
  while (std::optional<Fd> connection = co_await run_until(socket.accept(), channel.until_closed())) {
    const std::string name = std::to_string(++calls_);
    callers_[name] = std::make_shared<Caller>(path, AsyncFd(std::move(*connection)));
    co_await channel.send(Kind::caller, name);
  }
}

Task<> Switchboard::answer(Channel& channel, std::string name) {
  if (!callers_.contains(name)) throw Error("there is no such caller");
  const std::shared_ptr<Caller> caller = callers_.at(name);
  bool has_gone = false;
  const AtExit hang_up([&] {
    if (has_gone || channel.was_closed()) callers_.erase(name);
  });
  if (!caller->said.empty()) co_await channel.send(Kind::bytes, caller->said);
  co_await splice(channel, caller->socket, &caller->said);
  has_gone = true;
}

}  // namespace muster::agent
