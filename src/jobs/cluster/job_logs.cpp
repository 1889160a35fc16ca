#include "jobs/cluster/job_logs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "logs/lines.hpp"

namespace muster {
namespace {

/// The kubelet does not say that it has rotated a log. A first line that is later than this is the only sign of it.
constexpr Duration usual_first_silence = std::chrono::seconds(30);

/// Whether a container that does not run now will be restarted.
bool may_run_again(const kube::Pod& pod, const kube::PodContainer& container) {
  if (pod.restart_policy == "Never" || pod.has_finished()) return false;
  return pod.restart_policy == "Always" || !container.has_succeeded();
}

}  // namespace

class JobLogs::Reader {
 public:
  Reader(JobLogs& all, kube::ContainerRef container, std::string source, bool restarts_in_place)
      : all_(all),
        container_(std::move(container)),
        source_(std::move(source)),
        live(all.client_, container_,
             {.since = all.query_.since, .tail = all.query_.tail, .shared = restarts_in_place ? &shared_ : nullptr},
             [this](std::string_view bytes) { return take(bytes); }) {
    live.pod_going();  // The pod's owner may delete it at any time.
  }

  Task<> run() {
    if (restarts > 1 && all_.query_.marks_doubts) {
      co_await pass_on(gap_marker(fmt::format("its node has kept only the last 2 of its {} runs", restarts + 1)), live);
    }
    if (restarts > 0 && !all_.query_.tail) co_await read_previous();
    co_await live.run();
    const std::string_view rest = splitter_.finish();
    co_await pass_on(rest, live, splitter_.redraws());
  }

  /// A short run can come and go between two of the live reader's connections.
  Task<> read_previous() {
    LineSplitter splitter;
    kube::LogFollower previous(all_.client_, container_,
                               {.since = all_.query_.since, .shared = &shared_, .previous = true},
                               [&](std::string_view bytes) {
                                 const std::string_view text = splitter.feed(bytes);
                                 return pass_on(text, previous, splitter.redraws());
                               });
    previous.container_ended();
    std::string problem;
    const std::optional<WallTime> from = last_run.started;
    const WallTime to = last_run.finished.value_or(WallTime()) + std::chrono::seconds(1);
    try {
      co_await previous.run();
    } catch (const kube::ApiError& error) {
      problem = error.what();
    }
    const auto is_of_that_run = [&](const kube::SharedLog::Span& span) { return span.to >= from && span.from < to; };
    if (!problem.empty() && from && std::none_of(shared_.spans.begin(), shared_.spans.end(), is_of_that_run)) {
      co_await pass_on(gap_marker("an earlier run's log could not be read: " + problem), previous);
    }
    co_await pass_on(splitter.finish(), previous);
  }

 private:
  Task<> take(std::string_view bytes) {
    // A reader that was there before the first line has missed nothing.
    const std::optional<WallTime> from = running_since;
    const WallTime first = std::exchange(has_read_, true) ? began_ : live.oldest().value_or(began_);
    if (all_.query_.marks_doubts && from && first < began_ && first - *from > usual_first_silence) {
      co_await pass_on(gap_marker(fmt::format("its node keeps only the newest part of a long log, and has nothing of "
                                              "its first {}",
                                              format_duration(first - *from))),
                       live);
    }
    const std::string_view text = splitter_.feed(bytes);
    co_await pass_on(text, live, splitter_.redraws());
  }

  Task<> pass_on(std::string_view text, const kube::LogFollower& from, std::string_view redraws = {}) {
    for (LogLines lines : runs_of({source_, Stream::merged, from.newest().value_or(WallTime()), text}, redraws)) {
      std::string storage;
      lines.text = all_.query_.filter.apply(lines, storage);
      if (!lines.text.empty()) co_await all_.handle_(lines);
    }
  }

  JobLogs& all_;
  kube::ContainerRef container_;
  std::string source_;
  LineSplitter splitter_;
  kube::SharedLog shared_;
  WallTime began_ = all_.client_.server_time();
  bool has_read_ = false;

 public:
  kube::LogFollower live;
  std::int64_t restarts = 0;
  std::optional<WallTime> running_since;
  /// How the run before the current one ended.
  kube::Termination last_run;
};

JobLogs::JobLogs(kube::Client& client, LogQuery query, LogHandler handle)
    : client_(client), query_(std::move(query)), handle_(std::move(handle)) {}

JobLogs::~JobLogs() = default;

void JobLogs::pod_changed(Scope& scope, const JobPod& pod) {
  for (const kube::PodContainer& container : pod.pod.containers) {
    const std::string source = pod.name() + (container.name == pod.main ? "" : "/" + container.name);
    if (!container.has_started() || !query_.filter.shows(source)) continue;
    std::unique_ptr<Reader>& reader = readers_[pod.uid()][container.name];
    if (!reader) {
      reader =
          std::make_unique<Reader>(*this, container_of(pod, container.name), source, pod.pod.restart_policy != "Never");
      scope.spawn(reader->run());
    } else if (container.restarts > reader->restarts) {
      reader->live.container_restarted();
      if (!query_.tail) scope.spawn(reader->read_previous());
    }
    reader->restarts = container.restarts;
    reader->running_since = container.terminated ? container.terminated->started : container.running_since;
    reader->last_run = container.previous.value_or(kube::Termination{});
    if (!query_.follow || (!container.running && !may_run_again(pod.pod, container))) reader->live.container_ended();
  }
}

void JobLogs::pod_removed(const std::string& uid) {
  for (const auto& [container, reader] : readers_[uid]) reader->live.pod_removed();
}

void JobLogs::all_removed() {
  for (const auto& [uid, readers] : readers_) pod_removed(uid);
}

void JobLogs::finish() {
  for (const auto& [uid, readers] : readers_) {
    for (const auto& [container, reader] : readers) {
      reader->live.pod_going(false);
      reader->live.container_ended();
    }
  }
}

}  // namespace muster
