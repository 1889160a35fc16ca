#pragma once

#include <memory>
#include <string>

#include "muster/runtime.hpp"
#include "runtime/stream.hpp"

namespace muster {

/// `host:port`, with brackets around an IPv6 address.
std::string join_host_port(const std::string& host, int port);
bool is_ip_address(const std::string& host);
std::string host_name();

/// Tries each address of `host` in turn. The socket has keep-alive on, so a dead peer is noticed within a minute.
Task<Fd> connect_tcp(std::string host, int port);
/// The same for an IP address. A program that uses only this needs no resolver.
Task<Fd> connect_to_address(std::string address, int port, Duration limit);
Task<Fd> connect_unix(std::string path);

/// The address and port that a socket is bound to.
std::pair<std::string, int> local_address(int socket);
/// Returns a TCP port that nothing is bound to right now. It is `preferred` if that port is free.
int free_port(int preferred = 0);

class Listener {
 public:
  /// `address` is an IP address. Port 0 takes a free one.
  static Listener tcp(const std::string& address, int port);
  /// Only the owner can connect. The caller removes the socket's file.
  static Listener unix_socket(const std::string& path);

  Task<Fd> accept();
  [[nodiscard]] int port() const { return local_address(socket_->get()).second; }

 private:
  explicit Listener(Fd socket) : socket_(std::make_unique<AsyncFd>(std::move(socket))) {}
  std::unique_ptr<AsyncFd> socket_;
};

}  // namespace muster
