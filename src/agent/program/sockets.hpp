#pragma once

// The requests that pass connections on.

#include <map>

#include "agent/protocol/link.hpp"
#include "runtime/socket.hpp"

namespace muster::agent {

/// A Unix socket whose file goes with it. It replaces a file that an earlier one has left.
class OwnSocket {
 public:
  explicit OwnSocket(std::string path);
  OwnSocket(const OwnSocket&) = delete;
  OwnSocket& operator=(const OwnSocket&) = delete;
  ~OwnSocket();
  Task<Fd> accept() { return listener_.accept(); }

 private:
  std::string path_;
  Listener listener_;
};

/// It gives up soon, since a NetworkPolicy answers with silence.
Task<Fd> dial(Address address);
Task<> serve_connect(Channel& channel, Address address);
/// It looks without connecting, which a server would notice.
bool is_listened_on(int port);

/// Hands the connections that come to Unix sockets to the client. One that is open when a coordinator is succeeded is
/// handed to the successor too, with all that it has said.
class Switchboard {
 public:
  Task<> listen(Channel& channel, std::string path);
  Task<> answer(Channel& channel, std::string name);

 private:
  struct Caller {
    std::string path;
    AsyncFd socket;
    std::string said;
  };

  std::map<std::string, std::shared_ptr<Caller>> callers_;
  std::uint64_t calls_ = 0;
};

}  // namespace muster::agent
