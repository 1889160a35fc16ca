#pragma once

#include <string>

#include "agent/protocol/messages.hpp"
#include "http/reader.hpp"
#include "muster/runtime.hpp"
#include "runtime/json.hpp"

namespace muster::control {

/// It is given a reply whose head has been read.
using ReplyHandler = std::function<Task<>(http::MessageReader&)>;

/// One request, on a new connection to a coordinator's socket.
Task<> exchange(ByteStream& connection, http::Request request, ReplyHandler handle);
Task<> exchange(std::string socket, http::Request request, ReplyHandler handle);

/// Reads a reply's JSON. A refusal throws `Error` with the coordinator's words, or `InputError` for bad input.
Task<Json> read_reply(http::MessageReader& reply);

/// The route that gives what is wanted.
std::string inspection_route(agent::Inspect wanted);

/// `exchange` and `read_reply` together, with a time limit.
Task<Json> call(std::string socket, std::string method, std::string target, JsonObject body = {},
                Duration limit = std::chrono::seconds(10));

}  // namespace muster::control
