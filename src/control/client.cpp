#include "control/client.hpp"

#include "runtime/socket.hpp"

namespace muster::control {

Task<> exchange(ByteStream& connection, http::Request request, ReplyHandler handle) {
  request.headers = {{"Host", "muster"}};
  co_await http::write_request(connection, request);
  http::MessageReader reply(connection, http::MessageReader::Expect::response);
  co_await reply.read_head();
  co_await handle(reply);
}

Task<> exchange(std::string socket, http::Request request, ReplyHandler handle) {
  AsyncFd connection(co_await connect_unix(std::move(socket)));
  co_await control::exchange(connection, std::move(request), std::move(handle));
}

Task<Json> read_reply(http::MessageReader& reply) {
  Json body = parse_json(co_await reply.read_all(std::size_t{64} << 20)).value_or(nullptr);
  if (reply.head().status == 400) throw InputError(Field(body)["error"].text());
  if (reply.head().status != 200) throw Error(Field(body)["error"].text());
  co_return body;
}

std::string inspection_route(agent::Inspect wanted) {
  return wanted.wants_stacks ? "/v1/stacks" : (wanted.wants_usage ? "/v1/usage" : "/v1/silence");
}

Task<Json> call(std::string socket, std::string method, std::string target, JsonObject body, Duration limit) {
  http::Request request{std::move(method), std::move(target), {}, body.empty() ? "" : to_json_text(body)};
  Json answer;
  const auto keep = [&](http::MessageReader& reply) -> Task<> { answer = co_await read_reply(reply); };
  if (!co_await with_timeout(limit, control::exchange(std::move(socket), std::move(request), keep)))
    throw Error("the session's coordinator does not answer; it may be suspended");
  co_return answer;
}

}  // namespace muster::control
