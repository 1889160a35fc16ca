#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/common/forwarding.hpp"
#include "cli/common/place.hpp"
#include "runtime/socket.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string replica;
  std::vector<std::string> ports;
  std::string address = "127.0.0.1";
  Place place;
};

/// The replica is looked up for each connection, so a replaced one is found.
Task<> forward_connection(Context& context, Jobs& jobs, std::string replica, Fd socket, std::string port) {
  try {
    AsyncFd near(std::move(socket));
    const Replicas replicas = co_await find_replicas(jobs, replica);
    co_await relay(near, *co_await replicas.front()->connect(port));
  } catch (const Error& error) {
    context.console.say(fmt::format("a connection to port {} failed: {}", port, error.what()));
  }
}

int local_port(const std::string& text) {
  const auto number = parse_integer(text);
  if (!number || *number < 0 || *number > 65535) throw InputError("\"" + text + "\" is not a port number");
  return static_cast<int>(*number);
}

Task<int> forward(Context& context, const Options& options) {
  if (!is_ip_address(options.address))
    throw InputError("--address takes an IP address, not \"" + options.address + "\"");
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  const Replicas first = co_await find_replicas(*jobs, options.replica);
  std::vector<std::pair<Listener, std::string>> listeners;
  for (const std::string& text : options.ports) {
    const std::size_t colon = text.find(':');
    const std::string port = text.substr(colon + 1);
    const std::string local = colon != std::string::npos ? text.substr(0, colon) : (parse_integer(port) ? port : "");
    std::ignore = first.front()->port_number(port);
    listeners.emplace_back(Listener::tcp(options.address, local.empty() ? 0 : local_port(local)), port);
  }
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (auto& entry : listeners) {
      context.console.print(
          fmt::format("Forwarding from {} -> {}\n", join_host_port(options.address, entry.first.port()), entry.second));
      scope.spawn([&]() -> Task<> {
        while (true)
          scope.spawn(forward_connection(context, *jobs, options.replica, co_await entry.first.accept(), entry.second));
      });
    }
    co_return;
  });
  co_return 0;
}

}  // namespace

void add_forward(Command& muster) {
  Command& command =
      muster.add_command("forward", "Forward local ports to a replica, through its restarts",
                         {"muster forward demo/store 8080:http", "muster forward demo/store :8000    # any free port"});
  Options& options = command.runs(forward);
  command.add("replica", options.replica, "SESSION, SESSION/ROLE or SESSION/REPLICA; the first replica that fits")
      .required();
  command.add("ports", options.ports, "[LOCAL:]PORT, where PORT is a number or a name").required();
  command.add("--address", options.address, "The IP address to listen on; 127.0.0.1 unless given");
  add_place_flags(command, options.place);
}

}  // namespace muster::cli
