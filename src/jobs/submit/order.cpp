#include "jobs/submit/order.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>

#include "jobs/submit/archive.hpp"
#include "plan/codec.hpp"
#include "plan/validate.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// The two versions differ only in the form of the plan, and `decode_plan` reads both.
constexpr int order_version = 2;
/// A Secret holds a little more than this.
constexpr std::size_t largest_order = 1'000'000;

}  // namespace

Labels pack_order(Order order) {
  Labels data;
  Labels keys;
  std::size_t size = 0;
  const auto count = [&](std::size_t more) {
    size += more;
    if (size > largest_order)
      throw InputError(
          "a detached session and its files travel in a Secret, which holds 1 MB; put the files in an image or a "
          "volume");
  };
  for (RoleSpec& role : order.plan.roles) {
    if (!role.collect.empty())
      refuse(order.plan, "roles." + role.name + ".collect",
             "a detached session has nowhere to collect results to; write them to a volume");
    for (Transfer& file : role.files) {
      if (!keys.contains(file.local)) {
        Parcel parcel = parcel_of(file.local, largest_order);
        count(parcel.size);
        const std::string key = keys[file.local] =
            fmt::format("{}.{}", keys.size(), parcel.is_folder ? "tar" : std::to_string(parcel.mode));
        data[key] = std::move(parcel.bytes);
      }
      file.local = keys.at(file.local);
    }
  }
  order.plan.origins.clear();
  const SessionOptions& options = order.options;
  data["order.json"] = to_json_text(JsonObject{{"version", order_version},
                                               {"plan", encode_plan(order.plan)},
                                               {"spec", valid_utf8(order.record.spec)},
                                               {"record_ttl", order.record.lifetime / 1ms},
                                               {"timeout", options.timeout / 1ms},
                                               {"lease", options.lease / 1ms},
                                               {"keep_on_failure", options.keep_on_failure / 1ms},
                                               {"identity", options.identity},
                                               {"node_address", options.node_address},
                                               {"inherited_anchor", options.inherited_anchor}});
  count(data["order.json"].size());
  for (auto& [key, bytes] : data) bytes = base64_encode(bytes);
  return data;
}

Order read_order(const std::string& folder, const std::string& scratch) {
  const Json parsed = parse_json(read_file(folder + "/order.json")).value_or(nullptr);
  const Field saved(parsed);
  if (saved["version"].integer() < 1 || saved["version"].integer() > order_version)
    throw Error(
        fmt::format("the session's order has version {}, which this muster does not know", saved["version"].integer()));
  const auto duration = [&](const char* key) { return saved[key].integer() * 1ms; };
  Order order{decode_plan(saved["plan"].json()),
              {.timeout = duration("timeout"),
               .lease = duration("lease"),
               .keep_on_failure = duration("keep_on_failure"),
               .identity = saved["identity"].text(),
               .node_address = saved["node_address"].text(),
               .save_logs = false,
               .inherited_anchor = saved["inherited_anchor"].text()},
              {saved["spec"].text(), duration("record_ttl")}};
  make_private_folder(scratch);
  for (RoleSpec& role : order.plan.roles) {
    for (Transfer& file : role.files) {
      const std::string packed = folder + "/" + file.local;
      const auto mode = parse_integer(file.local.substr(file.local.find('.') + 1));
      file.local.insert(0, scratch + "/");
      if (std::filesystem::exists(file.local)) continue;
      if (!mode) unpack(open_file(packed, O_RDONLY).get(), ".", file.local);
      if (mode) replace_file(file.local, read_file(packed));
      if (mode) std::filesystem::permissions(file.local, static_cast<std::filesystem::perms>(*mode | 0400));
    }
  }
  return order;
}

}  // namespace muster
