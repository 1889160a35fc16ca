#include "http/server.hpp"

#include <fmt/core.h>

#include "http/reader.hpp"
#include "muster/runtime.hpp"
#include "runtime/trace.hpp"

namespace muster::http {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t largest_request = std::size_t{4} << 20;

std::string head_of(int status, const std::string& content_type) {
  return fmt::format("HTTP/1.1 {} {}\r\nConnection: close\r\nContent-Type: {}\r\n", status,
                     status < 400 ? "OK" : "Error", content_type);
}

Task<Request> read_request(ByteStream& stream) {
  MessageReader reader(stream, MessageReader::Expect::request);
  co_await reader.read_head();
  std::string body = co_await reader.read_all(largest_request);
  co_return Request{reader.head().method, reader.head().target, reader.head().headers, std::move(body)};
}

Task<> answer(Fd socket, const Handler& handler) {
  try {
    AsyncFd stream(std::move(socket));
    Reply reply(stream);
    if (const std::optional<Request> request = co_await with_timeout(30s, read_request(stream))) {
      co_await handler(*request, reply);
    }
  } catch (const Error& error) {
    trace(fmt::format("a client's connection ended: {}", error.what()));
  }
}

}  // namespace

Task<> Reply::send(int status, std::string content_type, std::string body) {
  co_await stream_.write(
      fmt::format("{}Content-Length: {}\r\n\r\n{}", head_of(status, content_type), body.size(), body));
}

Task<> Reply::begin(std::string content_type) { co_await stream_.write(head_of(200, content_type) + "\r\n"); }

Task<> Reply::abandoned() {
  while (!(co_await stream_.read()).empty()) continue;
}

Task<> serve(Listener& listener, Handler handler) {
  co_await with_scope([&](Scope& scope) -> Task<> {
    while (true) scope.spawn(answer(co_await listener.accept(), handler));
  });
}

}  // namespace muster::http
