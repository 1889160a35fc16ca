#pragma once

// What a detached coordinator is told to run, and how that travels. docs/state.md has the format.

#include "jobs/cluster/records.hpp"
#include "muster/session.hpp"
#include "session/files/choice.hpp"

namespace muster {

/// What is to become of a detached session's results and its whole log. With neither field, they go with its pod.
struct Keeping {
  /// How long the coordinator's pod holds them after the end.
  Duration time{};
  Store store;

  [[nodiscard]] bool is_stored() const { return !store.claim.empty(); }
  [[nodiscard]] bool keeps() const { return time > Duration() || is_stored(); }
};

struct Order {
  Plan plan;
  /// Only the options that concern the session itself travel.
  SessionOptions options;
  RecordSettings record;
  Keeping keeping;
  /// As `Custody::key`.
  std::string state_key;
};

/// The secret key that opens the replicas' spares of the order's kit.
std::string kit_key_of(const Order& order);

std::string encode_order(Order order);
/// Throws `Error` for a version that it does not know.
Order decode_order(const std::string& text);

/// Renames the folders that `collect` fills to what they are to be below the place where `fetch` is run. One that lies
/// below `here` keeps its path, and any other only its name.
void make_results_portable(Plan& plan, const std::string& here);

/// By the paths of a plan's files.
using Choices = std::map<std::string, Chosen>;
/// Makes the choices of the plan's files here, where git is. The plan is then for copies that have only what was
/// chosen.
Task<Choices> settle_choices(Plan& plan);

/// The data of a Secret with the order and the plan's files, or nothing if they do not fit. It blocks.
std::optional<Labels> pack_for_secret(Order order, Choices choices = {});
/// Renames the plan's files to their places in a kit, and gives the path on this machine for each of those places.
Labels move_files_to_kit(Plan& plan);
/// Reads the order from a Secret's folder or a kit. It blocks, and unpacks a Secret's files below `scratch`.
Order read_order(const std::string& folder, const std::string& scratch);

constexpr const char* order_file = "order.json";

}  // namespace muster
