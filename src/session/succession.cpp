// Saves what a successor needs, and goes on from what a predecessor has saved. docs/state.md has the format.

#include <fmt/core.h>

#include "plan/stored_names.hpp"
#include "session/coordinator.hpp"
#include "session/machine/saved_state.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr int saved_state_version = 1;
/// An agent that is out of reach for this long no longer holds up the removal of its replica.
constexpr Duration take_up_patience = 30s;

Json parsed(const std::string& saved_state) {
  Json saved = parse_json(saved_state).value_or(nullptr);
  if (const std::int64_t version = Field(saved)["version"].integer(); version != saved_state_version)
    throw Error(fmt::format("the session's saved state has version {}, which needs a newer muster", version));
  return saved;
}

}  // namespace

std::pair<Plan, std::string> plan_and_charter_in(const std::string& saved_state) {
  const Json saved = parsed(saved_state);
  return {machine::plan_in(Field(saved)["state"].json()), Field(saved)["charter"].text()};
}

std::string Coordinator::saved_state() const {
  if (!inherited_.empty()) return inherited_;
  JsonArray deliveries;
  for (const auto& [unit, work] : work_) {
    for (const Delivery& each : work->deliveries.all()) {
      deliveries.emplace_back(JsonObject{{"role", unit},
                                         {"local", fields::write(each.local)},
                                         {"remote", fields::write(each.remote)},
                                         {"checksum", each.package ? hex_encode(each.package->checksum) : ""}});
    }
  }
  return to_json_text(JsonObject{{"version", saved_state_version},
                                 {"started", format_time(started_at_)},
                                 {"log", log_id_},
                                 {"tag", tag_},
                                 {"charter", succession_.charter},
                                 {"deliveries", std::move(deliveries)},
                                 {"state", save_state(state_)}});
}

Task<> Coordinator::adopt(Scope& scope, std::string saved_state) {
  inherited_ = std::move(saved_state);
  const Json saved = parsed(inherited_);
  const Json& state = Field(saved)["state"].json();
  started_at_ = parse_time(Field(saved)["started"].text()).value_or(started_at_);
  tag_ = Field(saved)["tag"].text();
  began_ = now() - std::max<Duration>(std::chrono::system_clock::now() - started_at_, 0s);
  state_ = restore_state(state, state_.settings);
  scope.spawn(backend_->maintain());
  if (co_await journal_.reopen(options_.state_folder, plan().name, succession_.earlier_run)) {
    log_id_ = Field(saved)["log"].text();
  } else if (state_.stage != machine::SessionState::Stage::claiming) {
    journal_.mark_predecessors_lines("muster");
    // A detached coordinator's results lie beside its log, and any other's on the machine that has collected them.
    if (succession_.was_detached) state_ = restore_state(state, state_.settings, false);
  }
  notice(fmt::format("{} has been adopted by a new coordinator", plan().name));
  for (const Field each : Field(saved)["deliveries"].items()) co_await restore_delivery(each.json());
}

Task<> Coordinator::restore_delivery(Json saved) {
  const std::string role = Field(saved)["role"].text();
  // The others' files are packed when their turn comes, or are no longer needed.
  if (state_.verdict || !has(role) || state_.units.at(role).stage != machine::UnitState::Stage::active) co_return;
  Transfer file;
  fields::read(Field(saved)["local"], file.local);
  for (const Transfer& planned : find_role(plan(), role)->files) {
    if (planned.local == file.local) file = planned;
  }
  fields::read(Field(saved)["remote"], file.remote);
  Delivery delivery{.remote = file.remote, .local = file.local};
  try {
    delivery = co_await pack_for_delivery(file);
    if (hex_encode(delivery.package->checksum) != Field(saved)["checksum"].text())
      notice(fmt::format("{} has changed since it was delivered, so a new replica of {} gets it as it is now",
                         delivery.local, role));
  } catch (const Error& error) {
    notice(fmt::format("no new replica of {} can be given its files from here: {}", role, error.what()));
  }
  work_of(role)->deliveries.add(std::move(delivery));
}

void Coordinator::resume() {
  inherited_.clear();
  feed(machine::input::Adopted{});
  for (machine::Input& input : std::exchange(deferred_, {})) feed(std::move(input));
}

Task<> Coordinator::until_stoppable(std::shared_ptr<Run> run, bool must_be_saved) {
  if (!run->taken_up.is_set()) co_await race(run->taken_up.wait(), grace_period(take_up_patience));
  if (must_be_saved) co_await backend_->until_saved();
}

}  // namespace muster
