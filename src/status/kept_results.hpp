#pragma once

// What a detached session keeps of its results and its whole log, and where. docs/state.md has the format.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster {

/// A folder on a claim, with what a pod needs in order to read it.
struct Store {
  /// It is empty if nothing is stored.
  std::string claim;
  /// It is relative to the claim's root.
  std::string path;
  std::string image;
  std::vector<std::string> pull_secrets;
  /// Who has written the files. Without a value, that was the image's own user.
  std::optional<int> user;
  /// Those of the job's pods, for a namespace whose policy asks for some.
  std::map<std::string, std::string> labels;
};

struct KeptResults {
  enum class State : std::uint8_t { waiting, fetched, expired, stored, lost };

  State state = State::waiting;
  /// When the coordinator's pod gives them up, or would have.
  std::optional<WallTime> until;
  /// The folders that `fetch` fills, relative to where it is run.
  std::vector<std::string> folders;
  Store store;
};

/// A sentence for `list` and `get`. `job` is as a command takes it.
std::string describe(const KeptResults& results, const std::string& job);

JsonObject to_json(const Store& store);
JsonObject to_json(const KeptResults& results);
Store store_from(Field stored);
/// It gives nothing for an absent field.
std::optional<KeptResults> kept_results_from(Field stored);

}  // namespace muster
