#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/message.hpp"
#include "http/tls.hpp"
#include "http/url.hpp"
#include "process/process.hpp"

namespace muster::kube {

/// What the user gave on the command line. Each field may be empty.
struct ConfigChoice {
  std::string kubeconfig;
  std::string context;
  std::string namespace_name;
};

struct ExecPlugin {
  Command command;
  std::string api_version;
  std::string install_hint;
  std::string interactive_mode;
  /// `spec.cluster` as JSON, if the plugin asks for it.
  std::string cluster_info;
};

/// Where a user with the auth provider `oidc` stands. Its tokens are read there, and written back.
struct OidcUser {
  std::string file;
  std::string name;
};

/// How to reach one cluster. It holds credentials: never print it.
struct Config {
  http::Url server;
  http::TlsOptions tls;
  std::optional<http::Url> proxy;
  std::string namespace_name;

  /// A fixed Authorization header.
  std::string authorization;
  /// These files are read again from time to time.
  std::string token_file;
  std::string certificate_file;
  std::string key_file;
  std::optional<ExecPlugin> plugin;
  std::optional<OidcUser> oidc;
  http::Headers impersonation;
  /// It comes from the service account of the pod in which muster runs.
  bool is_of_pod = false;

  /// The flags that make kubectl reach the same cluster.
  std::vector<std::string> kubectl_flags;
};

/// Returns an environment variable's value without quotes, since Cupid puts double quotes around its values.
std::string unquoted_variable(const std::string& name);

/// Looks for a kubeconfig as kubectl would, then for a pod's service account, and then at `KUBE_API_ADDRESS`. It reads
/// files, so it blocks. Throws `Error`.
Config load_config(const ConfigChoice& choice);

}  // namespace muster::kube
