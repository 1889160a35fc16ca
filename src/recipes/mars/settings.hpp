#pragma once

// A Mars cluster in the words of the PyODPS deployer. docs/mars.md lists the keys.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "muster/plan.hpp"
#include "plan/document.hpp"

namespace muster::mars {

struct Part {
  int replicas = 0;
  /// Cores, as a quantity; empty if not given.
  std::string cpu;
  /// Bytes; 0 if not given.
  std::int64_t memory = 0;
  /// The shared variables together with this part's own, which win where both have a name.
  Labels env;

  /// Whole cores, and at least one.
  [[nodiscard]] int cores() const;
  /// Every part has requests, and only workers have limits.
  [[nodiscard]] Resources resources(bool limited) const;
};

struct Settings {
  std::string name = "mars";
  std::string namespace_name;
  bool xorbits = false;
  std::string image;
  std::string image_registry;
  std::string image_tag;
  std::string python = "python3";
  std::string service_type = "ClusterIP";
  /// `scheduler`, `worker`, `web`, `notebook` and `coordinator`.
  std::map<std::string, Part> parts;
  /// What `web_extra_env` sets and `scheduler_extra_env` does not.
  Labels web_env;
  int min_workers = 1;
  /// Bytes; 0 if unknown.
  std::int64_t cache = 0;
  int disks = 0;
  std::int64_t disk_size = 0;
  std::vector<std::string> spill_paths;
  std::vector<Volume> volumes;
  std::vector<std::string> pre_stop;
  std::vector<std::string> modules;
  std::vector<std::string> node_blacklist;
  std::vector<std::string> coordinator_command;
  std::optional<int> idle_timeout;
  std::optional<int> timeout;
  std::string log_level;
  std::string log_format;
  std::string log_conf;

  /// The image's full name, with the registry in front and a tag added if it has none.
  [[nodiscard]] std::string full_image(const std::string& usual_tag) const;
  /// A worker's disks and spill paths.
  [[nodiscard]] std::vector<Volume> spill_volumes() const;
};

/// A command line's flags as the keys of a document, and the deployer's argument if there is one.
struct Words {
  Node keys;
  std::string encoded;
};

/// `--worker-num 2`, `--worker_num=2`, `--extra-env A=b`, `--with-notebook`. Both throw `InputError`.
Words read_words(const std::vector<std::string>& words);
/// `flags` outrank `document`, which is from `file`.
Settings read_settings(Node document, const std::string& file, const Node& flags);

constexpr int coordinator_port = 63800;
constexpr int gateway_port = 64800;
constexpr const char* deploy_package = "odps.mars_extension.legacy.deploy";

/// The GraphScope coordinator's one argument. The lists are JSON.
Value coordinator_argument(const Value& port, const Value& gateway, const Value& names, const Value& addresses,
                           const Value& count);

}  // namespace muster::mars
