// Short-lived forms of the agent, which connect some other process to the resident one.

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <thread>

#include "agent/program/modes.hpp"
#include "agent/protocol/messages.hpp"
#include "agent/protocol/wire.hpp"
#include "runtime/socket.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

void copy_all(int from, int to) {
  for (std::string bytes; !(bytes = read_some(from)).empty() && write_fully(to, bytes) == 0;) continue;
}

Task<Fd> connect_patiently(std::string path, Duration patience) {
  Backoff backoff(2ms, 200ms);
  for (const TimePoint limit = now() + patience;; co_await sleep_for(backoff.next())) {
    try {
      co_return co_await connect_unix(path);
    } catch (const Error&) {
      if (now() >= limit) throw;
    }
  }
}

/// A message of one part, with room for two descriptors.
struct Parcel {
  Parcel(const char* bytes, std::size_t size) : part{const_cast<char*>(bytes), size} {
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr message{};
};

bool is_on_path(const std::string& program) {
  if (program.find('/') != std::string::npos) return ::access(program.c_str(), F_OK) == 0;
  const std::string path = environment_value("PATH") + ":";
  for (std::size_t start = 0, end = 0; (end = path.find(':', start)) != std::string::npos; start = end + 1) {
    if (::access((path.substr(start, end - start) + "/").append(program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

}  // namespace

std::string read_some(int from) {
  std::string bytes(65536, '\0');
  bytes.resize(std::max<ssize_t>(0, ::read(from, bytes.data(), bytes.size())));
  return bytes;
}

Fd await_socket(const std::string& path, int seconds) {
  Fd socket = Loop().run(connect_patiently(path, seconds * 1s));
  ::fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

int be_bridge(const Fd& socket) {
  std::thread([from_here = socket.get()] {
    copy_all(STDIN_FILENO, from_here);
    ::shutdown(from_here, SHUT_WR);
  }).detach();
  copy_all(socket.get(), STDOUT_FILENO);
  return 0;
}

void hand_over(int socket, std::string_view bytes, const std::array<Fd, 2>& descriptors) {
  Parcel parcel(bytes.data(), bytes.size());
  const std::array<int, 2> numbers{descriptors[0].get(), descriptors[1].get()};
  cmsghdr* rights = CMSG_FIRSTHDR(&parcel.message);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(numbers)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), numbers.data(), sizeof(numbers));
  if (::sendmsg(socket, &parcel.message, MSG_NOSIGNAL) < 0) throw_errno("cannot reach a rank");
}

int be_rank(const Arguments& sockets) {
  std::string number = environment_value("OMPI_COMM_WORLD_RANK");
  if (number.empty()) number = environment_value("PMI_RANK");
  const std::size_t rank = std::strtoul(number.c_str(), nullptr, 10);
  if (number.empty() || rank >= sockets.size()) throw Error("mpirun has not told this process its rank");
  const Fd socket = await_socket(sockets[rank], 0);
  char first = 0;
  Parcel parcel(&first, 1);
  if (::recvmsg(socket.get(), &parcel.message, MSG_CMSG_CLOEXEC) != 1 || CMSG_FIRSTHDR(&parcel.message) == nullptr)
    throw Error("the agent has not given this rank its output");
  std::array<int, 2> outputs{};
  std::memcpy(outputs.data(), CMSG_DATA(CMSG_FIRSTHDR(&parcel.message)), sizeof(outputs));
  ::dup2(outputs[0], STDOUT_FILENO);
  ::dup2(outputs[1], STDERR_FILENO);

  auto program = decode<Program>(read_up_to(socket.get(), std::size_t{64} << 20));
  if (::chdir(program.workdir.c_str()) != 0) throw_errno("cannot enter " + program.workdir);
  // stdbuf keeps C programs' lines prompt, as they would be on the terminal that mpirun gives them. It works by a
  // preloaded library, which ASan would refuse.
  program.env.emplace("ASAN_OPTIONS", "verify_asan_link_order=0:" + environment_value("ASAN_OPTIONS"));
  ::unsetenv("MUSTER_RSH_SOCKET");
  for (const auto& [name, value] : program.env) ::setenv(name.c_str(), value.c_str(), 1);
  if (!is_on_path(program.argv.at(0))) {
    std::fprintf(stderr, "%s: not found\n", program.argv[0].c_str());
    return 127;
  }
  if (is_on_path("stdbuf")) program.argv.insert(program.argv.begin(), {"stdbuf", "-oL", "--"});
  std::vector<char*> argv;
  argv.reserve(program.argv.size() + 1);
  for (std::string& word : program.argv) argv.push_back(word.data());
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  std::fprintf(stderr, "%s: %s\n", argv[0], errno_text(errno).c_str());
  return 126;
}

}  // namespace muster::agent
