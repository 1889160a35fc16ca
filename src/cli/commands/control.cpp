#include <unistd.h>

#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/common/place.hpp"
#include "control/server.hpp"
#include "runtime/at_exit.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string name;
  std::string method;
  std::string route;
  std::string body;
  std::string socket;
  Place place;
};

Task<> print_reply(Console& console, http::MessageReader& reply) {
  if (reply.head().status != 200) co_await control::read_reply(reply);
  for (std::string_view bytes = co_await reply.read(); !bytes.empty(); bytes = co_await reply.read()) {
    console.print(bytes);
    co_await console.room();
  }
}

Task<> pass_on_reply(http::MessageReader& from, http::Reply& to) {
  const http::Headers& headers = from.head().headers;
  const std::string type = http::header_value(headers, "content-type");
  if (const std::string size = http::header_value(headers, control::log_size_header); !size.empty())
    to.headers.emplace_back(control::log_size_header, size);
  if (!http::header_value(headers, "content-length").empty())
    co_return co_await to.send(from.head().status, type, co_await from.read_all(std::size_t{64} << 20));
  co_await to.begin(type);
  for (std::string_view bytes = co_await from.read(); !bytes.empty(); bytes = co_await from.read())
    co_await to.write(bytes);
}

Task<> relay(Context& context, Jobs& jobs, std::string name, std::string socket) {
  co_await jobs.control(name, {.target = "/v1/status"},
                        [](http::MessageReader& reply) -> Task<> { co_await control::read_reply(reply); });
  Listener listener = Listener::unix_socket(socket);
  const AtExit remove_socket([&] { ::unlink(socket.c_str()); });
  context.console.say("the control API of " + name + " is at " + socket);
  co_await http::serve(listener, [&](const http::Request& request, http::Reply& reply) -> Task<> {
    std::string problem;
    try {
      const auto handle = [&](http::MessageReader& answer) { return pass_on_reply(answer, reply); };
      co_return co_await race(jobs.control(name, request, handle), reply.abandoned());
    } catch (const Error& error) {
      problem = error.what();
    }
    if (reply.status() == 0)
      co_await reply.send(502, "application/json", to_json_text(JsonObject{{"error", problem}}) + "\n");
  });
}

Task<int> control_session(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  if (options.socket.empty() ? options.route.empty() : !options.method.empty())
    throw InputError("give either a method and a route, such as GET /v1/status, or --socket");
  const auto is_plain = [](char letter) { return letter > ' ' && letter < 127; };
  if (options.socket.empty() &&
      !(options.route.starts_with('/') && std::all_of(options.route.begin(), options.route.end(), is_plain)))
    throw InputError("a route starts with / and has no spaces, as /v1/status does");
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  if (!options.socket.empty()) co_await relay(context, *jobs, name, options.socket);
  const std::string body = options.body == "-" ? co_await read_input("-") : options.body;
  co_await jobs->control(name, {options.method, options.route, {}, body},
                         [&](http::MessageReader& reply) { return print_reply(context.console, reply); });
  co_return 0;
}

}  // namespace

void add_control(Command& muster) {
  Command& command =
      muster.add_command("control", "Use a session's control API, from any machine if it is detached",
                         {"muster control demo GET /v1/status",
                          R"(muster control demo PUT /v1/tasks/df '{"each": "worker", "command": ["df"]}')",
                          "muster control demo --socket demo.sock"});
  Options& options = command.runs(control_session);
  command.add("name", options.name, "The session").required();
  command.add("method", options.method, "The request's method").one_of({"GET", "PUT", "POST", "DELETE"});
  command.add("route", options.route, "Its route");
  command.add("body", options.body, "Its body, or - for stdin");
  command.add("--socket", options.socket, "Instead, serve the API on this Unix socket until stopped").form("PATH");
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
