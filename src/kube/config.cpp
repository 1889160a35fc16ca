#include "kube/config.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <set>

#include "plan/document.hpp"
#include "plan/names.hpp"
#include "runtime/json.hpp"
#include "runtime/socket.hpp"
#include "runtime/text.hpp"

namespace muster::kube {
namespace {
namespace fs = std::filesystem;

constexpr std::string_view account_folder = "/var/run/secrets/kubernetes.io/serviceaccount/";

/// A cluster, user or context, with the file that defined it.
struct Entry {
  Node node;
  std::string file;
  std::string title;
  std::string name;

  [[nodiscard]] const std::string& text(std::string_view key) const { return node[key].text; }
  [[nodiscard]] bool has(std::string_view key) const { return !text(key).empty(); }
  [[nodiscard]] std::string path(const std::string& relative) const {
    return relative.empty() ? "" : (fs::absolute(file).parent_path() / relative).string();
  }
  [[noreturn]] void fail(const std::string& message) const {
    throw Error(fmt::format("{}:{}: {}: {}", file, node.line, title, message));
  }

  /// The PEM text, either from the file that `key` names or from the field `<key>-data`.
  [[nodiscard]] std::string pem(const std::string& key) const {
    if (has(key) && has(key + "-data")) fail(fmt::format("{0} and {0}-data are both set; keep one", key));
    try {
      if (has(key)) return read_file(path(text(key)));
    } catch (const Error& error) {
      fail(key + ": " + error.what());
    }
    const std::optional<std::string> decoded = base64_decode(text(key + "-data"));
    if (!decoded) fail(key + "-data is not base64");
    return *decoded;
  }
};

using Entries = std::map<std::string, Entry>;

struct Merged {
  std::map<std::string, Entries> by_kind;
  std::string current_context;

  /// Merges in one kubeconfig. If several files define the same name, the whole entry comes from the first of them.
  void add(const std::string& file) {
    Node root;
    try {
      root = parse_document(read_file(file), file);
    } catch (const InputError& error) {
      throw Error(error.what());
    }
    if (!root.is_null() && root.kind != Node::Kind::map) throw Error(file + " is not a kubeconfig");
    if (current_context.empty()) current_context = root["current-context"].text;
    for (const std::string kind : {"cluster", "user", "context"}) {
      std::set<std::string> seen;
      for (const Node& item : root[kind + "s"].children) {
        const std::string& name = item["name"].text;
        const Entry entry{item[kind], file, fmt::format("{} \"{}\"", kind, name), name};
        if (!seen.insert(name).second) entry.fail("the name is used twice in this file");
        by_kind[kind].emplace(name, entry);
      }
    }
  }

  const Entry& find(const std::string& kind, const std::string& name) {
    const Entries& entries = by_kind[kind];
    if (const auto found = entries.find(name); found != entries.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& entry : entries) names.push_back(entry.first);
    throw Error(fmt::format("the kubeconfig has no {} \"{}\"; {}", kind, name, suggest(name, names)));
  }
};

Merged merge_files(const std::string& chosen) {
  Merged merged;
  if (!chosen.empty()) {
    merged.add(chosen);
    return merged;
  }
  const std::string list = environment_value("KUBECONFIG");
  for (const std::string& file :
       list.empty() ? std::vector{environment_value("HOME") + "/.kube/config"} : split(list, ':')) {
    if (std::error_code absent; fs::exists(file, absent)) merged.add(file);
  }
  return merged;
}

bool is_true(const Node& node) { return std::set<std::string>{"true", "yes", "on"}.contains(lower_case(node.text)); }

std::string describe_cluster(const Entry& cluster, const Config& config) {
  JsonObject info{{"server", cluster.text("server")}};
  if (!config.tls.authorities.empty()) info["certificate-authority-data"] = base64_encode(config.tls.authorities);
  if (config.tls.insecure) info["insecure-skip-tls-verify"] = true;
  for (const char* key : {"tls-server-name", "proxy-url"}) {
    if (cluster.has(key)) info[key] = cluster.text(key);
  }
  for (const Node& extension : cluster.node["extensions"].children) {
    if (extension["name"].text == "client.authentication.k8s.io/exec") info["config"] = to_json(extension["extension"]);
  }
  return to_json_text(info);
}

ExecPlugin read_plugin(const Entry& user, const std::string& cluster_info) {
  const Node& exec = user.node["exec"];
  const std::string& program = exec["command"].text;
  ExecPlugin plugin{.command = {.argv = {contains(program, "/") ? user.path(program) : program}},
                    .api_version = exec["apiVersion"].text,
                    .install_hint = exec["installHint"].text,
                    .interactive_mode = exec["interactiveMode"].text,
                    .cluster_info = is_true(exec["provideClusterInfo"]) ? cluster_info : ""};
  if (program.empty()) user.fail("exec has no command");
  const bool beta = plugin.api_version == "client.authentication.k8s.io/v1beta1";
  if (!beta && plugin.api_version != "client.authentication.k8s.io/v1") {
    user.fail("exec.apiVersion must be client.authentication.k8s.io/v1 or client.authentication.k8s.io/v1beta1");
  }
  if (beta && plugin.interactive_mode.empty()) plugin.interactive_mode = "IfAvailable";
  if (!std::set<std::string>{"Never", "IfAvailable", "Always"}.contains(plugin.interactive_mode)) {
    user.fail("exec.interactiveMode must be Never, IfAvailable or Always");
  }
  for (const Node& argument : exec["args"].children) plugin.command.argv.push_back(argument.text);
  for (const Node& variable : exec["env"].children) plugin.command.env[variable["name"].text] = variable["value"].text;
  return plugin;
}

http::Headers read_impersonation(const Entry& user) {
  http::Headers headers;
  if (user.has("as-uid")) headers.emplace_back("Impersonate-Uid", user.text("as-uid"));
  for (const Node& group : user.node["as-groups"].children) headers.emplace_back("Impersonate-Group", group.text);
  for (const Node& extra : user.node["as-user-extra"].children) {
    for (const Node& value : extra.children) {
      headers.emplace_back("Impersonate-Extra-" + http::percent_encode(extra.key), value.text);
    }
  }
  if (!headers.empty() && !user.has("as")) user.fail("as-uid, as-groups and as-user-extra need a user in as");
  if (user.has("as")) headers.emplace_back("Impersonate-User", user.text("as"));
  return headers;
}

void read_credentials(const Entry& user, const Entry& cluster, Config& config) {
  const bool basic = user.has("username") || user.has("password");
  if (basic && user.has("token")) user.fail("a token and a username or password are both set; keep one");
  if (const Node& provider = user.node["auth-provider"]; !provider.is_null()) {
    const Node& settings = provider["config"];
    if (provider["name"].text != "oidc" ||
        (settings["id-token"].text.empty() && settings["refresh-token"].text.empty()))
      user.fail("of the auth providers, only oidc with a token works; use an exec plugin, such as kubelogin");
    config.oidc = {fs::absolute(user.file), user.name};
  }
  config.tls.certificate = user.pem("client-certificate");
  if (!config.tls.certificate.empty()) {
    config.tls.key = user.pem("client-key");
    if (config.tls.key.empty()) user.fail("the client certificate has no client-key");
    config.certificate_file = user.path(user.text("client-certificate"));
    config.key_file = user.path(user.text("client-key"));
  }
  if (basic) config.authorization = "Basic " + base64_encode(user.text("username") + ":" + user.text("password"));
  if (user.has("token")) config.authorization = "Bearer " + user.text("token");
  config.token_file = user.path(user.text("tokenFile"));
  if (user.node["exec"].is_null()) return;
  ExecPlugin plugin = read_plugin(user, describe_cluster(cluster, config));
  if (config.authorization.empty() && config.token_file.empty() && config.tls.certificate.empty() && !config.oidc) {
    config.plugin = std::move(plugin);
  }
}

Config from_context(Merged& merged, const std::string& name) {
  const Entry& context = merged.find("context", name);
  const Entry& cluster = merged.find("cluster", context.text("cluster"));
  const Entry user = merged.by_kind["user"][context.text("user")];  // kubectl takes a missing user as anonymous.
  Config config{.tls = {.authorities = cluster.pem("certificate-authority"),
                        .insecure = is_true(cluster.node["insecure-skip-tls-verify"]),
                        .server_name = cluster.text("tls-server-name")},
                .namespace_name = context.text("namespace"),
                .impersonation = read_impersonation(user),
                .kubectl_flags = {"--context=" + name}};
  if (config.tls.insecure && !config.tls.authorities.empty()) {
    cluster.fail("a certificate authority and insecure-skip-tls-verify are both set; keep one");
  }
  const std::optional<http::Url> server = http::parse_url(cluster.text("server"), "http");
  if (!server || (server->scheme != "https" && server->scheme != "http"))
    cluster.fail("server is not an http or https URL");
  config.server = *server;
  if (cluster.has("proxy-url")) {
    config.proxy = http::parse_url(cluster.text("proxy-url"), "none");
    if (!config.proxy || !std::set<std::string>{"http", "https", "socks5"}.contains(config.proxy->scheme)) {
      cluster.fail("proxy-url is not an http, https or socks5 URL");
    }
  }
  if (server->scheme == "https") read_credentials(user, cluster, config);
  return config;
}

std::optional<Config> from_service_account() {
  const std::string host = environment_value("KUBERNETES_SERVICE_HOST");
  const auto port = parse_integer(environment_value("KUBERNETES_SERVICE_PORT"));
  const std::string folder(account_folder);
  if (std::error_code absent; host.empty() || !port || !fs::exists(folder + "token", absent)) return std::nullopt;
  return Config{.server = {.scheme = "https", .host = host, .port = static_cast<int>(*port)},
                .tls = {.authorities = read_file(folder + "ca.crt")},
                .token_file = folder + "token",
                .is_of_pod = true};
}

Config from_bare_address() {
  const std::string address = unquoted_variable("KUBE_API_ADDRESS");
  if (address.empty()) {
    throw Error(
        "no cluster is configured: there is no kubeconfig with a current context, and this is not a pod; "
        "give --kubeconfig or --context, or run on this machine with --local");
  }
  const std::optional<http::Url> server = http::parse_url(address, "http");
  if (!server) throw Error("KUBE_API_ADDRESS is not a URL");
  return {.server = *server,
          .namespace_name = unquoted_variable("KUBE_NAMESPACE"),
          .kubectl_flags = {"--server=" + server->text()}};
}

std::string default_namespace() {
  if (environment_value("KUBERNETES_SERVICE_HOST").empty()) return "default";
  if (std::string own = environment_value("POD_NAMESPACE"); !own.empty()) return own;
  const std::string file = std::string(account_folder) + "namespace";
  std::error_code absent;
  return fs::exists(file, absent) ? std::string(trim(read_file(file))) : "default";
}

}  // namespace

std::string unquoted_variable(const std::string& name) {
  std::string value = environment_value(name);
  std::erase_if(value, [](char c) { return c == '"' || c == '\''; });
  return value;
}

Config load_config(const ConfigChoice& choice) {
  Merged merged = merge_files(choice.kubeconfig);
  const std::string& context = choice.context.empty() ? merged.current_context : choice.context;
  std::optional<Config> found = context.empty() ? from_service_account() : from_context(merged, context);
  Config config = found ? std::move(*found) : from_bare_address();
  if (!config.proxy) config.proxy = http::choose_proxy(config.server, environment_value);
  if (!choice.namespace_name.empty()) config.namespace_name = choice.namespace_name;
  if (config.namespace_name.empty()) config.namespace_name = default_namespace();
  if (!is_dns_label(config.namespace_name)) {
    throw InputError(fmt::format("\"{}\" is not a valid namespace name", config.namespace_name));
  }
  if (!choice.kubeconfig.empty()) config.kubectl_flags.push_back("--kubeconfig=" + choice.kubeconfig);
  return config;
}

}  // namespace muster::kube
