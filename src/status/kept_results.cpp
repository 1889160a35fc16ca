#include "status/kept_results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace muster {
namespace {

constexpr std::array states{"waiting", "fetched", "expired", "stored", "lost"};

}  // namespace

std::string describe(const KeptResults& results, const std::string& job) {
  const std::string until = format_time(std::chrono::floor<std::chrono::seconds>(results.until.value_or(WallTime())));
  switch (results.state) {
    case KeptResults::State::waiting: return fmt::format("results are waiting until {}; `muster fetch {}`", until, job);
    case KeptResults::State::fetched: return "its results have been fetched";
    case KeptResults::State::expired: return "its results were not fetched, and expired at " + until;
    case KeptResults::State::stored:
      return fmt::format("its results are on the claim {}, in {}", results.store.claim, results.store.path);
    case KeptResults::State::lost: break;
  }
  return "its results are lost, because the pod that held them is gone";
}

JsonObject to_json(const Store& store) {
  JsonObject json{{"claim", store.claim},
                  {"path", store.path},
                  {"image", store.image},
                  {"pull_secrets", json_array(store.pull_secrets)}};
  if (store.user) json["user"] = *store.user;
  if (!store.labels.empty()) json["labels"] = json_object(store.labels);
  return json;
}

JsonObject to_json(const KeptResults& results) {
  JsonObject json{{"state", states.at(static_cast<std::size_t>(results.state))},
                  {"folders", json_array(results.folders)}};
  if (results.until) json["until"] = format_time(*results.until);
  if (!results.store.claim.empty()) json["store"] = to_json(results.store);
  return json;
}

Store store_from(Field stored) {
  Store store{stored["claim"].text(), stored["path"].text(), stored["image"].text(), stored["pull_secrets"].texts()};
  if (stored["user"].exists()) store.user = static_cast<int>(stored["user"].integer());
  store.labels = stored["labels"].text_map();
  return store;
}

std::optional<KeptResults> kept_results_from(Field stored) {
  if (!stored.exists()) return std::nullopt;
  const auto state = std::find(states.begin(), states.end() - 1, stored["state"].text()) - states.begin();
  return KeptResults{static_cast<KeptResults::State>(state), parse_time(stored["until"].text()),
                     stored["folders"].texts(), store_from(stored["store"])};
}

}  // namespace muster
