#include "runtime/socket.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <random>
#include <vector>

#include "runtime/worker.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
  /// The open folder of a Unix socket. Addressing the socket through this descriptor allows a path of any length.
  std::shared_ptr<Fd> folder;

  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

std::vector<Address> look_up(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw Error("cannot resolve " + host + ": " + ::gai_strerror(error));
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back();
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
    address.size = entry->ai_addrlen;
  }
  ::freeaddrinfo(found);
  return addresses;
}

Address ip_address(const std::string& host, int port) {
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  Address address;
  if (::inet_pton(AF_INET, host.c_str(), &four.sin_addr) == 1) {
    std::memcpy(&address.storage, &four, address.size = sizeof(four));
  } else if (::inet_pton(AF_INET6, host.c_str(), &six.sin6_addr) == 1) {
    std::memcpy(&address.storage, &six, address.size = sizeof(six));
  } else {
    throw Error(host + " is not an IP address");
  }
  return address;
}

Address unix_address(const std::string& path) {
  sockaddr_un target{.sun_family = AF_UNIX};
  Address address;
  std::string reachable = path;
  if (const std::size_t slash = path.rfind('/'); path.size() >= sizeof(target.sun_path) && slash != std::string::npos) {
    address.folder = std::make_shared<Fd>(open_file(path.substr(0, slash), O_PATH));
    reachable = "/proc/self/fd/" + std::to_string(address.folder->get()) + path.substr(slash);
  }
  if (reachable.size() >= sizeof(target.sun_path)) throw Error("the socket's name is too long: " + path);
  reachable.copy(target.sun_path, reachable.size());
  std::memcpy(&address.storage, &target, sizeof(target));
  address.size = sizeof(target);
  return address;
}

Fd open_socket(int family) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) throw_errno("cannot open a socket");
  return socket;
}

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof(value));
}

Task<Fd> connect_to(Address address) {
  Fd socket = open_socket(address.storage.ss_family);
  int error = ::connect(socket.get(), address.get(), address.size) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    Fd watched(::fcntl(socket.get(), F_DUPFD_CLOEXEC, 3));
    if (!watched) throw Error(errno_text(errno));
    co_await AsyncFd(std::move(watched)).writable();
    socklen_t size = sizeof(error);
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) throw Error(errno_text(error));
  co_return socket;
}

Fd bind_tcp(const std::string& host, int port) {
  Address address = ip_address(host, port);
  Fd socket = open_socket(address.storage.ss_family);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket.get(), address.get(), address.size) != 0) throw_errno("cannot bind " + join_host_port(host, port));
  return socket;
}

/// Turns off Nagle's delay, and turns on keep-alive so that a peer that has vanished is noticed within a minute.
void tune(const Fd& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 4);
}

}  // namespace

std::string join_host_port(const std::string& host, int port) {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + std::to_string(port);
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return ::inet_pton(AF_INET, host.c_str(), &parsed) == 1 || ::inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

Task<Fd> connect_tcp(std::string host, int port) {
  // A name lookup cannot be interrupted, so it runs on its own thread, which a cancelled caller does not wait for.
  const std::vector<Address> addresses = is_ip_address(host)
                                             ? std::vector{ip_address(host, port)}
                                             : co_await run_blocking([host, port] { return look_up(host, port); });
  std::string failure;
  for (const Address& address : addresses) {
    try {
      std::optional<Fd> socket = co_await with_timeout(10s, connect_to(address));
      if (!socket) throw Error("no answer in 10s");
      tune(*socket);
      co_return std::move(*socket);
    } catch (const Error& error) {
      failure = error.what();
    }
  }
  throw Error("cannot connect to " + join_host_port(host, port) + ": " + failure);
}

Task<Fd> connect_to_address(std::string address, int port, Duration limit) {
  try {
    std::optional<Fd> socket = co_await with_timeout(limit, connect_to(ip_address(address, port)));
    if (!socket) throw Error("no answer");
    tune(*socket);
    co_return std::move(*socket);
  } catch (const Error& error) {
    throw Error("cannot connect to " + join_host_port(address, port) + ": " + error.what());
  }
}

Task<Fd> connect_unix(std::string path) {
  try {
    co_return co_await connect_to(unix_address(path));
  } catch (const Error& error) {
    throw Error("cannot connect to " + path + ": " + error.what());
  }
}

std::pair<std::string, int> local_address(int socket) {
  Address address;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (::getsockname(socket, address.get(), &address.size) != 0 ||
      ::getnameinfo(address.get(), address.size, host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw_errno("cannot read a socket's address");
  }
  return {host.data(), std::stoi(port.data())};
}

int free_port(int preferred) {
  // This range is below the ports that Linux gives to outgoing connections. Otherwise a connection could take the port
  // before the program binds it.
  std::uniform_int_distribution<int> quiet_port(15000, 29999);
  std::random_device random;
  for (int tries = 0; tries < 100; ++tries) {
    const int candidate = tries == 0 && preferred != 0 ? preferred : quiet_port(random);
    try {
      return local_address(bind_tcp("0.0.0.0", candidate).get()).second;
    } catch (const Error&) {
      continue;
    }
  }
  return local_address(bind_tcp("0.0.0.0", 0).get()).second;
}

Listener Listener::tcp(const std::string& address, int port) {
  Fd socket = bind_tcp(address, port);
  if (::listen(socket.get(), SOMAXCONN) != 0) throw_errno("cannot listen on " + join_host_port(address, port));
  return Listener(std::move(socket));
}

Listener Listener::unix_socket(const std::string& path) {
  Address address = unix_address(path);
  Fd socket = open_socket(AF_UNIX);
  // Nobody can connect before `listen`, so it is safe to set the mode after `bind`.
  if (::bind(socket.get(), address.get(), address.size) != 0 || ::chmod(path.c_str(), 0600) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on " + path);
  }
  return Listener(std::move(socket));
}

Task<Fd> Listener::accept() {
  while (true) {
    co_await socket_->readable();
    Fd peer(::accept4(socket_->get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (peer) {
      tune(peer);
      co_return peer;
    }
    if (errno == EMFILE || errno == ENFILE) co_await sleep_for(100ms);
  }
}

}  // namespace muster
