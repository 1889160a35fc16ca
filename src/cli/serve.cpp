// muster serve.

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/settings.hpp"
#include "server/server.hpp"
#include "store/runs.hpp"

namespace muster::cli {

Task<int> serve(Context& context) {
  const Arguments& arguments = context.arguments;
  if (!is_ip_address(arguments.address))
    throw InputError("--address takes an IP address, not \"" + arguments.address + "\"");
  std::optional<http::TlsContext> tls;
  try {
    if (!arguments.certificate.empty())
      tls.emplace(http::TlsOptions{.certificate = co_await read_input(arguments.certificate),
                                   .key = co_await read_input(arguments.key),
                                   .as_server = true});
  } catch (const http::Rejected& error) {
    throw InputError(error.what());
  }
  server::Cluster cluster{.state_folder = default_state_folder(),
                          .coordinator = co_await coordinator_image(arguments),
                          .notebook = arguments.notebook,
                          .experiment = arguments.experiment,
                          .session = arguments.session,
                          .notice = context.notice()};
  if (!arguments.session.local) cluster.config = co_await load_config(arguments.session);

  const std::string token = arguments.file.empty() ? random_token(48) : "";
  std::vector<server::User> users{
      {"admin", server::digest_of(token), {cluster.config ? cluster.config->namespace_name : "*"}, true}};
  if (token.empty()) users = server::read_users(co_await read_input(arguments.file), arguments.file);

  Listener listener = Listener::tcp(arguments.address, arguments.port);
  context.console.say(fmt::format("serving at {}://{}/{}", tls ? "https" : "http",
                                  join_host_port(arguments.address, listener.port()),
                                  token.empty() ? "" : "#token=" + token));
  if (!tls && !arguments.address.starts_with("127.") && arguments.address != "::1")
    context.console.say("tokens travel unencrypted, unless a proxy or --tls-cert adds TLS");
  std::vector<std::string> hosts;
  hosts.reserve(arguments.operands.size());
  for (const std::string& host : arguments.operands) hosts.push_back(lower_case(host));
  co_await server::Server(std::move(cluster), std::move(users), std::move(hosts)).run(listener, tls ? &*tls : nullptr);
  co_return 0;
}

}  // namespace muster::cli
