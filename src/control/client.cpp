#include "control/client.hpp"

#include "http/reader.hpp"
#include "muster/runtime.hpp"
#include "runtime/socket.hpp"

namespace muster::control {
namespace {

Task<Json> exchange(std::string socket, http::Request request) {
  AsyncFd stream(co_await connect_unix(std::move(socket)));
  co_await http::write_request(stream, request);
  http::MessageReader reply(stream, http::MessageReader::Expect::response);
  co_await reply.read_head();
  Json body = parse_json(co_await reply.read_all(std::size_t{64} << 20)).value_or(nullptr);
  if (reply.head().status == 400) throw InputError(Field(body)["error"].text());
  if (reply.head().status != 200) throw Error(Field(body)["error"].text());
  co_return body;
}

}  // namespace

Task<Json> call(std::string socket, std::string method, std::string target, JsonObject body, Duration limit) {
  http::Request request{
      std::move(method), std::move(target), {{"Host", "muster"}}, body.empty() ? "" : to_json_text(body)};
  std::optional<Json> reply = co_await with_timeout(limit, exchange(std::move(socket), std::move(request)));
  if (!reply) throw Error("the session's coordinator does not answer; it may be suspended");
  co_return std::move(*reply);
}

}  // namespace muster::control
