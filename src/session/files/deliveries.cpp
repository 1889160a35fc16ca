#include "session/files/deliveries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace muster {
namespace {
namespace fs = std::filesystem;

/// Where a delivery goes, in a form that is equal for two of them only if they go to the same place in every replica.
fs::path place_of(const Delivery& delivery) {
  const std::string path = delivery.remote.evaluate([](const Reference& reference) -> std::string {
    if (reference.kind == Reference::Kind::workspace) return ".";
    return fmt::format("{{{} {} {} {} {}}}", static_cast<int>(reference.kind), reference.target,
                       reference.replica.value_or(-1), reference.name, reference.offset);
  });
  return (fs::path(path) / "").lexically_normal().parent_path();
}

/// A folder is merged into what is there, so it overwrites only the entries that it has itself.
bool overwrites(const Delivery& later, const Delivery& earlier) {
  const fs::path below = place_of(earlier).lexically_relative(place_of(later));
  if (below.empty() || !later.package || !earlier.package) return false;
  std::set<std::string_view> paths;
  for (const agent::Entry& entry : later.package->entries) paths.insert(entry.path);
  const auto is_in_later = [&](const agent::Entry& entry) {
    return paths.contains((below / entry.path / "").lexically_normal().parent_path().string()) ||
           (below == "." && entry.path == ".");
  };
  return std::all_of(earlier.package->entries.begin(), earlier.package->entries.end(), is_in_later);
}

}  // namespace

void Deliveries::add(Delivery delivery) {
  std::erase_if(all_, [&](const Delivery& earlier) { return overwrites(delivery, earlier); });
  delivery.number = ++added_;
  all_.push_back(std::move(delivery));
}

std::optional<Delivery> Deliveries::first_after(std::int64_t number) const {
  const auto found = std::find_if(all_.begin(), all_.end(), [&](const Delivery& each) { return each.number > number; });
  return found == all_.end() ? std::nullopt : std::optional(*found);
}

Task<> Deliveries::send(Delivery delivery, std::shared_ptr<Replica> replica, Evaluator evaluate, Tally* tally) {
  if (!delivery.package)
    throw Error(delivery.local + " is not on the machine of the coordinator that has adopted the session");
  std::string remote = evaluate(delivery.remote);
  const std::string workspace = evaluate(Reference{Reference::Kind::workspace});
  if (!remote.starts_with('/')) remote = workspace + "/" + remote;
  const Semaphore::Permit permit = co_await transfers_.acquire();
  co_await (delivery.mirror && replica->status.is_warm
                ? delivery.mirror->send(courier_, replica->agent(), workspace, tally)
                : courier_.send(replica->agent(), delivery.package, remote, {.tally = tally}));
}

}  // namespace muster
