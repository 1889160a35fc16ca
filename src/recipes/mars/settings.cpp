#include "recipes/mars/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "plan/command_line.hpp"
#include "plan/cursor.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "runtime/text.hpp"

namespace muster::mars {
namespace {

constexpr std::array part_names{"scheduler", "worker", "web", "notebook", "coordinator"};
constexpr std::int64_t gibibyte = std::int64_t{1} << 30;

std::vector<std::string> known_keys() {
  std::vector<std::string> keys{"name",
                                "namespace",
                                "engine",
                                "image",
                                "image_registry",
                                "image_tag",
                                "python",
                                "service_type",
                                "scheduler_num",
                                "worker_num",
                                "web_num",
                                "min_worker_num",
                                "with_notebook",
                                "with_graphscope",
                                "worker_cache_mem",
                                "worker_disk_num",
                                "worker_disk_size",
                                "worker_spill_paths",
                                "extra_env",
                                "extra_modules",
                                "extra_volumes",
                                "pre_stop_command",
                                "node_blacklist",
                                "instance_idle_timeout",
                                "timeout",
                                "coordinator_command",
                                "log_level",
                                "log_format",
                                "log_conf"};
  for (const char* part : part_names) {
    for (const char* what : {"cpu", "mem", "extra_env"}) keys.push_back(fmt::format("{}_{}", part, what));
  }
  return keys;
}

/// A number of bytes, or a size whose suffix is binary either way: `4G` is `4Gi`.
std::int64_t bytes_at(const Cursor& at, std::int64_t whole = 0) {
  if (!at) return 0;
  std::string text = at.text();
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = lower_case(trim(text.substr(digits)));
  std::optional<long double> amount = parse_quantity(text.substr(0, digits));
  const std::size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  if (amount && unit == "%" && whole > 0) return std::llround(*amount / 100 * whole);
  if (unit == "%") at.fail("a share is only for worker_cache_mem, and needs worker_mem");
  if (amount && power != std::string_view::npos &&
      (unit.size() < 2 || contains("|i|b|ib|", "|" + unit.substr(1) + "|"))) {
    *amount *= std::pow(1024.0L, power);
    if (*amount >= 1 && *amount < 1e18L) return std::llround(*amount);
  }
  at.fail(fmt::format("\"{}\" is not a size, such as 4G or a number of bytes", text));
}

int number_at(const Cursor& at, int fallback, int lowest, int highest = 10000) {
  if (!at) return fallback;
  // Python writes some whole numbers as 60.0.
  const std::optional<long double> number = parse_quantity(at.text());
  if (!number || *number != std::floor(*number) || *number < lowest || *number > highest)
    at.fail(fmt::format("expected a whole number between {} and {}", lowest, highest));
  return static_cast<int>(*number);
}

std::optional<int> seconds_at(const Cursor& at) {
  if (!at) return std::nullopt;
  const auto time = parse_duration(at.text());
  if (!time) at.fail("expected seconds, or a duration such as 5m");
  return static_cast<int>(std::chrono::ceil<std::chrono::seconds>(*time).count());
}

std::vector<std::string> names_at(const Cursor& at) { return at.is_scalar() ? split(at.text(), ',') : at.texts(); }

std::vector<std::string> command_at(const Cursor& at) {
  try {
    if (at.is_scalar()) return split_command(at.text());
  } catch (const InputError& error) {
    at.fail(error.what());
  }
  return at.texts();
}

Volume read_volume(const Cursor& at) {
  at.allow({"name", "mount_path", "host_path", "claim", "config_map", "secret", "read_only", "local"});
  Volume volume{.name = at.require("name").text(),
                .path = at.require("mount_path").text(),
                .read_only = at["read_only"].flag(),
                .local = at["local"].text_or("")};
  for (const auto& [key, kind] : {std::pair{"host_path", Volume::Kind::host_path},
                                  {"claim", Volume::Kind::claim},
                                  {"config_map", Volume::Kind::config_map},
                                  {"secret", Volume::Kind::secret}}) {
    if (!at[key]) continue;
    if (!volume.source.empty()) at[key].fail("a volume has one source");
    std::tie(volume.kind, volume.source) = std::pair(kind, at[key].text());
  }
  return volume;
}

Part read_part(const Cursor& root, const std::string& name) {
  Part part{.cpu = root[name + "_cpu"].text_or(""),
            .memory = bytes_at(root[name + "_mem"]),
            .env = root[name + "_extra_env"].text_map()};
  if (!part.cpu.empty() && parse_quantity(part.cpu).value_or(1e9) > 1e6)
    root[name + "_cpu"].fail("expected a number of cores, such as 2 or 0.5");
  part.env.merge(root["extra_env"].text_map());
  const bool optional = name == "notebook" || name == "coordinator";
  part.replicas = optional ? static_cast<int>(root[name == "notebook" ? "with_notebook" : "with_graphscope"].flag())
                           : number_at(root[name + "_num"], 1, name == "web" ? 0 : 1);
  return part;
}

void read_workers(const Cursor& root, Settings& settings) {
  const Part& worker = settings.parts.at("worker");
  settings.min_workers = number_at(root["min_worker_num"], worker.replicas, 1, worker.replicas);
  settings.cache =
      root["worker_cache_mem"] ? bytes_at(root["worker_cache_mem"], worker.memory) : worker.memory / 100 * 48;
  settings.disks = number_at(root["worker_disk_num"], root["worker_disk_size"] ? 1 : 0, 0, 64);
  settings.disk_size = root["worker_disk_size"] ? bytes_at(root["worker_disk_size"]) : 100 * gibibyte;
  settings.spill_paths = names_at(root["worker_spill_paths"]);
  for (const std::string& path : settings.spill_paths) {
    if (!path.starts_with('/') || contains(path, ":"))
      root["worker_spill_paths"].fail("each must be an absolute path without a colon");
  }
}

Node scalar(std::string text, std::string key = "") {
  return {.kind = Node::Kind::scalar, .text = std::move(text), .key = std::move(key), .line = 0};
}

Node& entry(Node& map, const std::string& key) {
  map.kind = Node::Kind::map;
  const auto found =
      std::find_if(map.children.begin(), map.children.end(), [&](const Node& child) { return child.key == key; });
  return found != map.children.end() ? *found : map.children.emplace_back(Node{.key = key, .line = 0});
}

}  // namespace

int Part::cores() const { return std::max(1, static_cast<int>(std::ceil(parse_quantity(cpu).value_or(1) - 1e-9L))); }

Resources Part::resources(bool limited) const {
  Labels amounts;
  if (!cpu.empty()) amounts["cpu"] = cpu;
  if (memory > 0) amounts["memory"] = std::to_string(memory);
  return {amounts, limited ? amounts : Labels()};
}

std::string Settings::full_image(const std::string& usual_tag) const {
  const bool tagged = contains(image.substr(image.rfind('/') + 1), ":");
  const std::string prefix =
      image_registry.empty() || image_registry.ends_with('/') ? image_registry : image_registry + "/";
  return (image.starts_with(prefix) ? "" : prefix) + image +
         (tagged ? "" : ":" + (image_tag.empty() ? usual_tag : image_tag));
}

std::vector<Volume> Settings::spill_volumes() const {
  std::vector<Volume> all;
  all.reserve(disks + spill_paths.size());
  for (int disk = 0; disk < disks; ++disk) {
    all.push_back({.name = fmt::format("diskdriver-volume{}", disk),
                   .path = fmt::format("/diskdriver{}", disk),
                   .size = std::to_string(disk_size)});
  }
  for (std::size_t at = 0; at < spill_paths.size(); ++at) {
    all.push_back({fmt::format("host-path-vol-{}", at), Volume::Kind::host_path, spill_paths[at],
                   fmt::format("/mnt/hostpath{}", at)});
  }
  return all;
}

Words read_words(const std::vector<std::string>& words) {
  Words read;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (!word.starts_with("--")) {
      if (!std::exchange(read.encoded, word).empty())
        throw InputError("there is more than one argument that is no flag");
      continue;
    }
    const std::size_t equals = word.find('=');
    const std::string key = replace_all(word.substr(2, equals - 2), "-", "_");
    if (const std::vector<std::string> keys = known_keys(); std::count(keys.begin(), keys.end(), key) == 0) {
      throw InputError(
          fmt::format("unknown flag {}; {}", word.substr(0, equals), replace_all(suggest(key, keys), "_", "-")));
    }
    const bool is_switch = key.starts_with("with_");
    if (equals == std::string::npos && !is_switch && at + 1 == words.size()) throw InputError(word + " needs a value");
    const std::string value =
        equals != std::string::npos ? word.substr(equals + 1) : (is_switch ? "true" : words[++at]);
    Node& setting = entry(read.keys, key);
    if (key.ends_with("extra_env")) {
      if (!contains(value, "=")) throw InputError(word.substr(0, equals) + " takes NAME=VALUE");
      const std::string name = value.substr(0, value.find('='));
      entry(setting, name) = scalar(value.substr(name.size() + 1), name);
    } else if (key == "extra_volumes") {
      setting = parse_document(value, "--extra-volumes");
      setting.key = key;
    } else {
      setting = scalar(value, key);
    }
  }
  return read;
}

Settings read_settings(Node document, const std::string& file, const Node& flags) {
  Labels origins;
  Cursor(document, file, origins).allow(known_keys());
  for (const Node& flag : flags.children) {
    Node& setting = entry(document, flag.key);
    if (flag.kind != Node::Kind::map || setting.kind != Node::Kind::map) setting = flag;
    for (const Node& variable : flag.kind == Node::Kind::map ? flag.children : std::vector<Node>())
      entry(setting, variable.key) = variable;
  }
  const Cursor root(document, file, origins);
  Settings settings{.name = root["name"].text_or("mars"),
                    .namespace_name = root["namespace"].text_or(""),
                    .xorbits = root["engine"] && root["engine"].choice({"mars", "xorbits"}) == 1,
                    .image = root["image"].text_or("mars"),
                    .image_registry = root["image_registry"].text_or(""),
                    .image_tag = root["image_tag"].text_or(""),
                    .python = root["python"].text_or("python3"),
                    .service_type = root["service_type"].text_or("ClusterIP")};
  for (const char* name : part_names) settings.parts[name] = read_part(root, name);
  settings.web_env = root["web_extra_env"].text_map();
  for (const auto& [name, value] : root["scheduler_extra_env"].text_map()) settings.web_env.erase(name);
  read_workers(root, settings);
  for (const Cursor& item : root["extra_volumes"].items()) settings.volumes.push_back(read_volume(item));
  settings.pre_stop = command_at(root["pre_stop_command"]);
  settings.coordinator_command = command_at(root["coordinator_command"]);
  settings.modules = names_at(root["extra_modules"]);
  settings.node_blacklist = names_at(root["node_blacklist"]);
  settings.idle_timeout = seconds_at(root["instance_idle_timeout"]);
  settings.timeout = seconds_at(root["timeout"]);
  settings.log_level = lower_case(root["log_level"].text_or(""));
  if (const std::vector<std::string> levels{"", "debug", "info", "warn", "warning", "error", "critical"};
      std::count(levels.begin(), levels.end(), settings.log_level) == 0) {
    root["log_level"].fail("choose from debug, info, warning, error, critical");
  }
  settings.log_format = root["log_format"].text_or("");
  settings.log_conf = root["log_conf"].text_or("");
  return settings;
}

Value coordinator_argument(const Value& port, const Value& gateway, const Value& names, const Value& addresses,
                           const Value& count) {
  return Value::base64(Value::join({R"({"port":)", port, R"(,"gateway_port":)", gateway, R"(,"worker_pod_name_list":)",
                                    names, R"(,"worker_pod_ip_list":)", addresses, R"(,"num_workers":)", count, "}"}));
}

}  // namespace muster::mars
