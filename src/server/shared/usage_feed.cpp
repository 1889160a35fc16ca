#include "server/shared/usage_feed.hpp"

#include <algorithm>

namespace muster::server {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t most_samples = 1800;
constexpr std::size_t most_readings = 50'000;
constexpr Duration shortest_pause = 2s;
/// An operator's pods have no agent, so each look is costly. A job is looked into for a fifth of the time at most.
constexpr int pause_per_look = 4;

}  // namespace

Task<> UsageFeed::produce() {
  while (true) {
    const TimePoint began = now();
    Access access(cluster_, the_server());
    try {
      if ((co_await access.get(job_in(job_), access.lately()))->run() != job_.run()) throw NotFound("this run is over");
      const Inspections all = co_await access.jobs_of(job_).inspect(job_.name, {.wants_usage = true});
      samples_.push_back(
          {std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now()), to_json(all)});
      while (samples_.size() > most_samples || samples_.size() * all.size() > most_readings) samples_.pop_front();
      problem_ = "";
    } catch (const NotFound&) {
      problem_ = "no replica runs now";
    } catch (const Error& error) {
      problem_ = error.what();
    }
    changed_.notify();
    co_await sleep_for(std::max(shortest_pause, pause_per_look * (now() - began)));
  }
}

Task<JsonObject> UsageFeed::since(std::optional<WallTime> after) {
  co_await until([this] { return problem_.has_value(); });
  JsonArray newer;
  for (const Sample& sample : samples_) {
    if (sample.time > after)
      newer.emplace_back(JsonObject{{"time", format_time(sample.time)}, {"replicas", sample.replicas}});
  }
  co_return JsonObject{{"samples", std::move(newer)}, {"problem", problem_.value_or("")}};
}

}  // namespace muster::server
