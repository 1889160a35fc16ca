#include "http/server.hpp"

#include <fmt/core.h>

#include <boost/beast/http/status.hpp>

#include "runtime/semaphore.hpp"
#include "runtime/text.hpp"
#include "runtime/trace.hpp"

namespace muster::http {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t piece = std::size_t{64} << 10;

Task<Request> read_body(MessageReader& reader, ByteStream& stream, std::size_t largest_body) {
  const Head& head = reader.head();
  if (parse_integer(header_value(head.headers, "content-length")) > static_cast<std::int64_t>(largest_body)) {
    throw Rejected(fmt::format("the body is larger than the limit of {} MiB", largest_body >> 20));
  }
  if (lower_case(header_value(head.headers, "expect")) == "100-continue")
    co_await stream.write("HTTP/1.1 100 Continue\r\n\r\n");
  std::string body = co_await reader.read_all(largest_body);
  co_return Request{head.method, head.target, head.headers, std::move(body)};
}

Task<> converse(ByteStream& stream, const Handler& handler, const ServerOptions& options) {
  Reply reply(stream, options);
  std::optional<Request> request;
  std::pair<int, std::string> refusal;
  try {
    const TimePoint limit = now() + options.patience;
    MessageReader reader(stream, MessageReader::Expect::request);
    if (!co_await with_deadline(limit, reader.read_head())) co_return;
    if (options.divert && co_await options.divert(reader, stream)) co_return;
    request = co_await with_deadline(limit, read_body(reader, stream, options.largest_body));
    if (!request) co_return;
  } catch (const Error& error) {
    refusal = {dynamic_cast<const Rejected*>(&error) != nullptr ? 413 : 400, error.what()};
  }
  if (request) co_return co_await handler(*request, reply);
  co_await reply.send(refusal.first, "text/plain", refusal.second + "\n");
  // Closing a socket that has unread input would reset the connection before the client has read the refusal.
  co_await with_timeout(1s, reply.abandoned());
}

Task<> answer(Fd socket, [[maybe_unused]] Semaphore::Permit permit, const Handler& handler,
              const ServerOptions& options) {
  try {
    std::unique_ptr<ByteStream> stream = std::make_unique<AsyncFd>(std::move(socket));
    if (options.tls != nullptr)
      stream = (co_await with_timeout(options.patience, options.tls->accept(std::move(stream)))).value_or(nullptr);
    if (stream) co_await converse(*stream, handler, options);
  } catch (const Error& error) {
    trace(fmt::format("a client's connection ended: {}", error.what()));
  }
}

}  // namespace

std::string status_name(int status) {
  return std::string(boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(status)));
}

std::string Reply::head(int status, const std::string& content_type) {
  status_ = status;
  std::string text = fmt::format("HTTP/1.1 {} {}\r\nConnection: close\r\nContent-Type: {}\r\n", status,
                                 status_name(status), content_type);
  for (const auto& [name, value] : headers) text += fmt::format("{}: {}\r\n", name, value);
  return text;
}

Task<> Reply::send(int status, std::string content_type, std::string body) {
  co_await write(fmt::format("{}Content-Length: {}\r\n\r\n{}", head(status, content_type), body.size(), body));
}

Task<> Reply::begin(std::string content_type) {
  co_await write(head(200, content_type) + "X-Accel-Buffering: no\r\n\r\n");
}

Task<> Reply::write(std::string_view bytes) {
  for (; !bytes.empty(); bytes.remove_prefix(std::min(piece, bytes.size()))) {
    if (!co_await with_timeout(patience_, stream_.write(bytes.substr(0, piece))))
      throw Error("the client takes nothing");
  }
}

Task<> Reply::abandoned() {
  while (!(co_await stream_.read()).empty()) continue;
}

Task<> serve(Listener& listener, Handler handler, ServerOptions options) {
  Semaphore connections(options.most_connections);
  co_await with_scope([&](Scope& scope) -> Task<> {
    while (true) {
      Semaphore::Permit permit = co_await connections.acquire();
      scope.spawn(answer(co_await listener.accept(), std::move(permit), handler, options));
    }
  });
}

}  // namespace muster::http
