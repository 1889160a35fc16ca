#include "cli/terminal/moments.hpp"

#include <fmt/core.h>

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

constexpr Duration time_between_looks = 2s;

}  // namespace

Task<> LinesWithMoments::look_again() {
  try {
    // A job that has gone keeps the status that it had last.
    if (JobStatus status = co_await jobs_.get(job_.name); status.started >= job_.started || status.run() == job_.run())
      job_ = std::move(status);
  } catch (const NotFound&) {
    job_.members.reset();
  }
  std::vector<Moment> all = history_.moments(job_, co_await jobs_.cluster_events(job_));
  for (Moment& moment : all) {
    // The first moment's time depends on those that follow it.
    const WallTime time = &moment == all.data() ? WallTime() : moment.time;
    if (known_.emplace(moment.about, moment.text, time).second && moment.time >= since_)
      unprinted_.push_back(std::move(moment));
  }
}

Task<> LinesWithMoments::look_now_and_then() {
  while (true) {
    co_await sleep_for(time_between_looks);
    co_await look_again();
    print_until(WallTime::max());
  }
}

void LinesWithMoments::print_until(WallTime time) {
  for (; !unprinted_.empty() && unprinted_.front().latest() <= time; unprinted_.pop_front()) {
    const Moment& moment = unprinted_.front();
    console_.print(style_.json ? valid_utf8(to_json_text(to_json(moment))) + "\n"
                               : printable(fmt::format("-- {} {}: {}\n", format_time(moment.time), moment.about,
                                                       replace_all(moment.text, "\n", "\n   "))));
  }
}

Task<> LinesWithMoments::print(const LogLines& lines) {
  print_until(lines.time);
  console_.print(lines, style_);
  return console_.room();
}

Task<> LinesWithMoments::show_sorted(LogQuery query) {
  std::multimap<WallTime, std::pair<std::string, std::string>> held;
  co_await jobs_.logs(job_.name, std::move(query), [&](const LogLines& lines) -> Task<> {
    held.emplace(lines.time, std::pair(std::string(lines.source), std::string(lines.text)));
    co_return;
  });
  for (const auto& [time, each] : held) co_await print({each.first, Stream::merged, time, each.second});
}

Task<> LinesWithMoments::show(LogQuery query) {
  since_ = query.since;
  // The first reading is for the events alone, since Kubernetes' own have to be sorted in among them.
  std::size_t heard = 0;
  bool is_saved = false;
  const LogQuery for_events{.filter = {{}, {"*"}, "", ""},
                            .on_history =
                                [&](const Json& event) {
                                  ++heard;
                                  history_.hear(event);
                                },
                            .caught_up = [&] { is_saved = true; }};
  co_await jobs_.logs(job_.name, for_events, [](const LogLines&) -> Task<> { co_return; });
  co_await look_again();

  query.on_history = [&, seen = std::size_t{0}](const Json& event) mutable {
    if (++seen > heard) history_.hear(event);
    // A record's lines have only whole seconds, but its events stand at their places among them.
    if (!query.tail) print_until(parse_time(Field(event)["time"].text()).value_or(WallTime()));
  };
  const auto show_lines = [this](const LogLines& lines) { return print(lines); };
  if (query.follow) {
    co_await alongside(jobs_.logs(job_.name, query, show_lines), look_now_and_then());
    co_await look_again();
  } else {
    co_await (is_saved ? jobs_.logs(job_.name, query, show_lines) : show_sorted(query));
  }
  print_until(WallTime::max());
}

}  // namespace muster::cli
