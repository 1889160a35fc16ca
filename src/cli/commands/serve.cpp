#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/common/submitting.hpp"
#include "plan/names.hpp"
#include "server/server.hpp"
#include "store/runs.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string address = "127.0.0.1";
  int port = 8080;
  std::string users_file;
  std::vector<std::string> hosts;
  std::string certificate;
  std::string key;
  std::string notebook_url;
  std::string notebook_domain;
  Place place;
  CoordinatorImage coordinator;
  SubmitOptions submitting;
};

Task<int> serve(Context& context, const Options& options) {
  if (!is_ip_address(options.address))
    throw InputError("--address takes an IP address, not \"" + options.address + "\"");
  std::optional<http::TlsContext> tls;
  try {
    if (!options.certificate.empty())
      tls.emplace(http::TlsOptions{.certificate = co_await read_input(options.certificate),
                                   .key = co_await read_input(options.key),
                                   .as_server = true});
  } catch (const http::Rejected& error) {
    throw InputError(error.what());
  }
  const std::optional<http::Url> ingress = http::parse_url(options.notebook_url, "http");
  if (!options.notebook_url.empty() && (!ingress || (ingress->scheme != "http" && ingress->scheme != "https")))
    throw InputError("--notebook-url takes an address such as https://notebooks.example, not \"" +
                     options.notebook_url + "\"");
  const std::vector<std::string> labels = split(lower_case(options.notebook_domain), '.');
  if (!std::all_of(labels.begin(), labels.end(), is_dns_label))
    throw InputError("--notebook-domain takes a DNS name, not \"" + options.notebook_domain + "\"");
  server::Cluster cluster{.choice = options.place.cluster,
                          .state_folder = default_state_folder(),
                          .coordinator = co_await coordinator_image(options.coordinator),
                          .submitting = options.submitting,
                          .notebook_url = options.notebook_url.empty() ? "" : ingress->text(),
                          .notebook_domain = lower_case(options.notebook_domain),
                          .notice = context.notice()};
  if (!options.place.local) cluster.config = co_await read_kubeconfig(options.place.cluster);

  const std::string token = options.users_file.empty() ? random_token(48) : "";
  std::vector<server::User> users{
      {"admin", server::digest_of(token), {cluster.config ? cluster.config->namespace_name : "*"}, true}};
  if (token.empty()) users = server::read_users(co_await read_input(options.users_file), options.users_file);

  Listener listener = Listener::tcp(options.address, options.port);
  context.console.say(fmt::format("serving at {}://{}/{}", tls ? "https" : "http",
                                  join_host_port(options.address, listener.port()),
                                  token.empty() ? "" : "#token=" + token));
  if (!tls && !options.address.starts_with("127.") && options.address != "::1")
    context.console.say("tokens travel unencrypted, unless a proxy or --tls-cert adds TLS");
  std::vector<std::string> hosts;
  hosts.reserve(options.hosts.size());
  for (const std::string& host : options.hosts) hosts.push_back(lower_case(host));
  co_await server::Server(std::move(cluster), std::move(users), std::move(hosts)).run(listener, tls ? &*tls : nullptr);
  co_return 0;
}

}  // namespace

void add_serve(Command& muster) {
  Command& command = muster.add_command("serve", "Serve the REST API and the web page",
                                        {"muster serve    # prints a link with a token",
                                         "muster serve --users users.yaml --address 0.0.0.0 --tls-cert tls.crt "
                                         "--tls-key tls.key --allow-host muster.example"});
  Options& options = command.runs(serve);
  command.add("--port", options.port, "8080 unless given, and 0 for any").between(0, 65535);
  command.add("--address", options.address, "The IP address to listen on; 127.0.0.1 unless given");
  command.topic("Access");
  command.add("--users", options.users_file, "The file of users, with their tokens and namespaces");
  command.add("--allow-host", options.hosts, "A DNS name that it answers to").form("NAME");
  Flag certificate = command.add("--tls-cert", options.certificate, "Serve TLS with this PEM certificate chain");
  command.add("--tls-key", options.key, "Its key").needs("--tls-cert");
  certificate.needs("--tls-key");
  command.add("--notebook-url", options.notebook_url, "Where browsers reach the ingress that routes to notebooks")
      .form("URL");
  command
      .add("--notebook-domain", options.notebook_domain,
           "A domain whose subdomains all lead to this server, for notebooks without an ingress")
      .form("NAME");
  add_place_flags(command, options.place);
  command.topic("Jobs that it submits");
  add_coordinator_image_flags(command, options.coordinator);
  add_timeout_flag(command, options.submitting.session.timeout);
  command.add("--git-image", options.submitting.git_image, "The image that clones a Submarine spec's code");
  add_notebook_flags(command, options.submitting.notebook);
}

}  // namespace muster::cli
