#include "jobs/detached/order.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "agent/protocol/handshake.hpp"
#include "jobs/submit/archive.hpp"
#include "plan/codec.hpp"
#include "session/files/package.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
namespace fs = std::filesystem;

/// The first version has the plan in another form, which `decode_plan` reads too, and lacks some options.
constexpr int order_version = 2;
/// A Secret holds a little more than this.
constexpr std::size_t largest_secret = 1'000'000;
constexpr std::size_t largest_order = std::size_t{256} << 20;
constexpr std::string_view kit_files = "files/";

/// `key` is a number and either `.tar` or the file's mode.
void unpack_from_secret(const std::string& folder, const std::string& key, const std::string& target) {
  const std::string packed = folder + "/" + key;
  const auto mode = parse_integer(key.substr(key.find('.') + 1));
  if (!mode) unpack(open_file(packed, O_RDONLY).get(), ".", target);
  if (mode) replace_file(target, read_file(packed));
  if (mode) fs::permissions(target, static_cast<fs::perms>(*mode | 0400));
}

}  // namespace

std::string kit_key_of(const Order& order) { return agent::digest_of(order.state_key); }

std::string encode_order(Order order) {
  order.plan.origins.clear();
  const SessionOptions& options = order.options;
  JsonObject ports;
  for (const auto& [name, number] : options.preferred_ports) ports[name] = number;
  return to_json_text(JsonObject{{"version", order_version},
                                 {"plan", encode_plan(order.plan)},
                                 {"spec", valid_utf8(order.record.spec)},
                                 {"record_ttl", order.record.lifetime / 1ms},
                                 {"timeout", options.timeout / 1ms},
                                 {"lease", options.lease / 1ms},
                                 {"keep_on_failure", options.keep_on_failure / 1ms},
                                 {"identity", options.identity},
                                 {"node_address", options.node_address},
                                 {"preferred_ports", ports},
                                 {"no_save", !options.save_logs},
                                 {"inherited_anchor", options.inherited_anchor},
                                 {"keep_results", order.keeping.time / 1ms},
                                 {"store", to_json(order.keeping.store)},
                                 {"state_key", order.state_key}});
}

Order decode_order(const std::string& text) {
  const Json parsed = parse_json(text).value_or(nullptr);
  const Field saved(parsed);
  if (saved["version"].integer() < 1 || saved["version"].integer() > order_version)
    throw Error(
        fmt::format("the session's order has version {}, which this muster does not know", saved["version"].integer()));
  const auto duration = [&](const char* key) { return saved[key].integer() * 1ms; };
  return {decode_plan(saved["plan"].json()),
          {.timeout = duration("timeout"),
           .lease = duration("lease"),
           .keep_on_failure = duration("keep_on_failure"),
           .identity = saved["identity"].text(),
           .node_address = saved["node_address"].text(),
           .preferred_ports = ports_in(saved["preferred_ports"]),
           .save_logs = !saved["no_save"].is_true(),
           .inherited_anchor = saved["inherited_anchor"].text()},
          {saved["spec"].text(), duration("record_ttl")},
          {duration("keep_results"), store_from(saved["store"])},
          saved["state_key"].text()};
}

void make_results_portable(Plan& plan, const std::string& here) {
  const auto below_here = [&](const std::string& folder) {
    return ((fs::path(here) / folder / "").lexically_normal().parent_path()).lexically_relative(here);
  };
  const auto is_outside = [](const fs::path& path) { return path.empty() || *path.begin() == ".."; };
  std::set<std::string> taken;
  for (const RoleSpec& role : plan.roles) {
    for (const Transfer& result : role.collect) taken.insert(below_here(result.local));
  }
  Labels renamed;
  for (RoleSpec& role : plan.roles) {
    for (Transfer& result : role.collect) {
      const fs::path path = below_here(result.local);
      result.local = path;
      if (!is_outside(path)) continue;
      std::string& name = renamed[path];
      const std::string stem = path.filename() == ".." || path.empty() ? "results" : path.filename().string();
      for (int number = 1; name.empty(); ++number) {
        const std::string tried = number == 1 ? stem : fmt::format("{}-{}", stem, number);
        if (taken.insert(tried).second) name = tried;
      }
      result.local = name;
    }
  }
}

Task<Choices> settle_choices(Plan& plan) {
  Choices choices;
  for (RoleSpec& role : plan.roles) {
    for (Transfer& file : role.files) {
      if (!choices.contains(file.local)) choices[file.local] = co_await choose_files(file);
      file = {file.local, file.remote};
    }
  }
  co_return choices;
}

std::optional<Labels> pack_for_secret(Order order, Choices choices) {
  Labels data;
  Labels keys;
  std::size_t size = 0;
  for (RoleSpec& role : order.plan.roles) {
    for (Transfer& file : role.files) {
      if (!keys.contains(file.local)) {
        Parcel parcel = parcel_of(file.local, largest_secret, choices[file.local]);
        size += parcel.size;
        if (size > largest_secret) return std::nullopt;
        const std::string key =
            fmt::format("{}.{}", keys.size(), parcel.is_folder ? "tar" : std::to_string(parcel.mode));
        keys[file.local] = key;
        data[key] = std::move(parcel.bytes);
      }
      file.local = keys.at(file.local);
    }
  }
  data[order_file] = encode_order(std::move(order));
  if (size + data[order_file].size() > largest_secret) return std::nullopt;
  for (auto& [key, bytes] : data) bytes = base64_encode(bytes);
  return data;
}

Labels move_files_to_kit(Plan& plan) {
  Labels places;
  Labels sources;
  for (RoleSpec& role : plan.roles) {
    for (Transfer& file : role.files) {
      const std::string& place =
          places.emplace(file.local, fmt::format("{}{}", kit_files, places.size())).first->second;
      sources[place] = std::exchange(file.local, place);
    }
  }
  return sources;
}

Order read_order(const std::string& folder, const std::string& scratch) {
  Order order = decode_order(read_file(folder + "/" + order_file, largest_order));
  make_private_folder(scratch);
  for (RoleSpec& role : order.plan.roles) {
    for (Transfer& file : role.files) {
      const std::string key = file.local;
      file.local = fs::path(key.starts_with(kit_files) ? folder : scratch) / key;
      if (!key.starts_with(kit_files) && !fs::exists(file.local)) unpack_from_secret(folder, key, file.local);
    }
  }
  return order;
}

}  // namespace muster
