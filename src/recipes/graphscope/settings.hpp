// The settings of a GraphScope coordinator as one checked value, whether they came from 0.13's flags or 0.29's config.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "muster/plan.hpp"
#include "runtime/json.hpp"

namespace muster::graphscope {

enum class Era : std::uint8_t { v0_13, v0_29 };

/// One kind of container.
struct Part {
  std::string image;
  Resources resources;
};

struct Settings {
  Era era = Era::v0_29;
  bool local = false;
  std::string id;
  int workers = 0;
  int verbosity = 1;
  /// Zero means no limit.
  std::chrono::seconds timeout{600};
  std::optional<std::chrono::seconds> dangling_timeout;

  std::string namespace_name;
  std::string kubeconfig;
  std::string service_type;
  std::string coordinator_deployment;
  std::string coordinator_service;
  bool delete_namespace = false;
  bool wait_for_deletion = false;

  /// The key is the container's name, or `scheduler` for Mars's scheduler. An engine that is not enabled has no entry.
  std::map<std::string, Part> parts;
  std::string pull_policy;
  std::vector<std::string> pull_secrets;
  Labels node_selector;
  /// The user's own volumes and mounts, in the form that a pod's spec has.
  JsonArray volumes;
  JsonArray mounts;
  std::string dataset_path;
  Labels dataset_env;

  /// The URLs of an existing etcd, if one is to be used.
  std::vector<std::string> etcd_urls;
  int etcd_members = 1;
  int etcd_client_port = 2379;
  int etcd_peer_port = 2380;

  /// The socket of a vineyard that already runs on this machine, if one is to be used.
  std::string vineyard_socket;
  /// The DaemonSet (0.13) or Deployment (0.29) of a vineyard that is used instead of the sidecars.
  std::string shared_vineyard;
  std::string store_size;
  int vineyard_port = 9600;
  int engine_port = 7200;

  std::vector<std::string> warnings;

  [[nodiscard]] bool has(const std::string& part) const { return parts.contains(part); }
};

// These throw an `InputError` that names the setting. With `local`, even settings that ask for Kubernetes run as local
// processes.

/// Reads the flags of 0.13. The keys are the flags' names without their leading dashes.
Settings from_flags(Labels flags, bool local);
/// Reads the configuration of 0.29, as YAML or JSON. `file` is its name in error messages.
Settings from_config(std::string_view text, const std::string& file, bool local);

/// Reads `--name value`, `--name=value`, and a bare `--name`, which gets an empty value.
Labels read_flags(const std::vector<std::string>& words);

}  // namespace muster::graphscope
