#include "jobs/detached/remote_log.hpp"

#include <fmt/core.h>

#include "control/server.hpp"
#include "jobs/cluster/job_logs.hpp"
#include "jobs/detached/coordinator_pod.hpp"
#include "jobs/detached/layout.hpp"
#include "kube/watch.hpp"
#include "logs/lines.hpp"
#include "session/earlier_log.hpp"

namespace muster::detached {
namespace {
using namespace std::chrono_literals;

/// A coordinator that has only just started has no socket yet.
constexpr int most_failures = 7;

class RemoteLog {
 public:
  RemoteLog(kube::Client& client, RemoteCoordinator coordinator, Successors successors, LogReplay& replay,
            kube::Notice notice)
      : client_(client),
        coordinator_(std::move(coordinator)),
        successors_(std::move(successors)),
        pod_(coordinator_->pod()),
        replay_(replay),
        notice_(std::move(notice)) {}

  Task<bool> run() {
    if (!replay_.follows() && !main().has_started()) co_return true;
    while (replay_.follows() && coordinator_->lets_clients_in() && co_await follow_until_replaced()) continue;
    if (!replay_.follows() || !coordinator_->lets_clients_in()) co_await alongside(read(), watch_pod());
    co_await replay_.caught_up();
    if (is_done_ || !(is_gone_ || was_killed())) co_return true;
    if (!replay_.newest()) co_return false;
    // The first release deletes its pod before it has said that it has ended.
    if (coordinator_->lets_clients_in())
      co_await replay_.mark_gap("the coordinator's pod has gone before all of its log was read");
    co_return true;
  }

 private:
  [[nodiscard]] const kube::PodContainer& main() const { return pod_.pod.container(role); }
  [[nodiscard]] bool has_exited() const { return is_gone_ || main().terminated || pod_.pod.has_finished(); }

  /// Its container's log could not be joined with that of its successor.
  [[nodiscard]] bool was_killed() const {
    return is_replaceable(pod_.pod.meta) && has_exited() &&
           (offset_ > 0 || main().terminated.value_or(kube::Termination()).code > 128);
  }

  /// Returns true if another coordinator has come, whose log is to be read next.
  Task<bool> follow_until_replaced() {
    std::optional<RemoteCoordinator> next;
    const auto follow = [this]() -> Task<> {
      co_await alongside(read(), watch_pod());
      if (!is_done_ && is_replaceable(pod_.pod.meta)) co_await successors_.until_none();
    };
    const auto await_next = [&]() -> Task<> { next.emplace(co_await successors_.next(pod_)); };
    co_await race(follow(), await_next());
    if (!next || is_done_) co_return false;
    pod_ = coordinator_.emplace(std::move(*next)).pod();
    is_gone_ = false;
    printed_count_ = 0;
    co_return true;
  }

  Task<> watch_pod() {
    const auto note = [this, uid = pod_.uid()](Field object) {
      kube::Pod pod = kube::read_pod(object);
      is_gone_ = pod.meta.uid != uid;
      if (!is_gone_) pod_.pod = std::move(pod);
      changed_.notify();
      return is_gone_;
    };
    co_await kube::await_object(client_, kube::pods(client_.namespace_name()), pod_.pod.meta.name, note);
  }

  Task<> read() {
    co_await changed_.until([this] { return main().running || has_exited(); });
    std::string problem;
    if (coordinator_->lets_clients_in()) problem = co_await read_saved();
    if (is_done_ || is_gone_ || was_killed()) co_return;
    if (!problem.empty())
      notice_(fmt::format("this is read from the kubelet's log of the coordinator, which has only the newest lines: {}",
                          problem));
    // The two logs have no common count, so the second takes over by time.
    resume_after_ = replay_.newest();
    if (resume_after_) co_await replay_.mark_gap("another log takes over");
    co_await read_container_log(false);
    co_await replay_.caught_up();
    if (replay_.follows() && !replay_.has_seen_end())
      co_await race(read_container_log(true), changed_.until([this] { return replay_.has_seen_end(); }));
    is_done_ = replay_.has_seen_end() || (!replay_.follows() && !is_gone_);
  }

  /// Unless it is done then, it gives why it cannot go on.
  Task<std::string> read_saved() {
    Backoff backoff(50ms, 1s);
    for (int failures = 1; !has_exited(); ++failures) {
      const std::size_t before = offset_;
      std::string problem = "the connection was closed";
      try {
        const auto handle = [this](http::MessageReader& reply) { return take_reply(reply); };
        const auto until_over = [this]() -> Task<> {
          co_await changed_.until([this] { return is_gone_; });
          co_await sleep_for(2s);  // What is on its way may still arrive.
        };
        co_await race(coordinator_->control({.target = fmt::format("{}{}", control::log_route, offset_)}, handle),
                      until_over());
      } catch (const Error& error) {
        problem = error.what();
        const Cause cause = kube::cause_of(error);
        if (cause.code == Code::exec_refused && cause.number < 500 && offset_ == 0) is_refused_ = true;
        if (cause.code == Code::log_lost) throw;
      }
      if (is_done_ || is_refused_) co_return problem;
      if (offset_ != before) {
        failures = 0;
        backoff.reset();
      }
      // A replacement may still be fetching its kit.
      const bool is_awaited = offset_ > 0 || pod_.pod.restart_policy == "Always";
      if (failures >= most_failures && !(is_awaited && replay_.follows())) co_return problem;
      if (failures == most_failures) notice_("the coordinator cannot be reached, so muster goes on trying: " + problem);
      co_await with_timeout(backoff.next(), changed_.until([this] { return has_exited(); }));
    }
    // One that has ended in good order has said all that it had to.
    co_return offset_ == 0 && pod_.pod.meta.deleting ? "" : "the coordinator has exited";
  }

  Task<> take_reply(http::MessageReader& reply) {
    if (reply.head().status != 200) {
      is_refused_ = true;
      co_await control::read_reply(reply);
    }
    const std::string id(http::header_value(reply.head().headers, control::log_id_header));
    if (std::exchange(log_id_, id) != id && offset_ > 0) {
      shown_before_ = shown_;
      offset_ = 0;
      co_return;
    }
    if (!known_size_)
      known_size_ = parse_integer(http::header_value(reply.head().headers, control::log_size_header)).value_or(0);
    std::string pending;
    while (true) {
      std::string_view rest = pending;
      if (offset_ == 0 && rest.size() >= saved_log_header.size()) {
        if (!rest.starts_with(saved_log_header))
          throw CausedError({Code::log_lost}, "the coordinator's log has a format that needs a newer muster");
        offset_ = saved_log_header.size();
        rest.remove_prefix(offset_);
      }
      for (std::size_t left = rest.size(); offset_ > 0; left = rest.size()) {
        Mark mark;
        const std::optional<LogLines> lines = take_frame(rest, &mark);
        if (!lines) break;
        offset_ += left - rest.size();
        // The last lines of a log that is lost may not have been confirmed, and then the next log has them too.
        if (shown_before_.covers(*lines, mark)) continue;
        shown_.add({lines->source, lines->stream}, mark);
        for (const LogLines& run : runs_of(*lines, mark.redraws)) co_await replay_.take(run);
      }
      pending.erase(0, pending.size() - rest.size());
      const bool has_caught_up = offset_ > 0 && offset_ >= known_size_;
      if (has_caught_up) co_await replay_.caught_up();
      is_done_ = replay_.has_seen_end() || (has_caught_up && !replay_.follows());
      if (is_done_) co_return;
      const std::string_view more = co_await reply.read();
      if (more.empty()) co_return;
      pending += more;
    }
  }

  /// It is read once for what is there, and once more to follow, since the kubelet does not say where the one ends.
  Task<> read_container_log(bool follow) {
    std::size_t number = 0;
    JobLogs logs(client_, {.follow = follow, .filter = {{role}, {}, "", ""}}, [&](const LogLines& printed) -> Task<> {
      std::vector<std::string_view> texts;
      for_each_line(printed.text, [&](std::string_view line) { texts.push_back(line); });
      for (const std::string_view text : texts) {
        if (number++ == 0 && std::exchange(first_printed_, text) != text) printed_count_ = 0;  // It has been rotated.
        if (number <= printed_count_) continue;
        ++printed_count_;
        co_await take_printed(text, printed.time);
      }
    });
    co_await with_scope([&](Scope& scope) -> Task<> {
      logs.pod_changed(scope, pod_);
      if (!follow) co_return;
      co_await changed_.until([this] { return has_exited(); });
      is_gone_ ? logs.all_removed() : logs.pod_changed(scope, pod_);
    });
  }

  /// Takes one line that the coordinator has printed with `-o json`.
  Task<> take_printed(std::string_view text, WallTime printed) {
    const Json parsed = parse_json(text).value_or(nullptr);
    if (parsed.is_null() && has_gap_marker(text))
      co_await replay_.mark_gap("the kubelet has rotated the coordinator's log");
    const Field event(parsed);
    const WallTime time = parse_time(event["time"].text()).value_or(printed);
    const std::string type = event["type"].text();
    if (type.empty() || type == "control" || (time <= resume_after_ && type != "end")) co_return;
    const std::string source = type == "log" ? event["source"].text() : std::string(event_source);
    const std::string line = (type == "log" ? event["line"].text() : std::string(text)) + "\n";
    const std::string stream = event["stream"].text();
    co_await replay_.take({source, stream.empty() ? Stream::merged : (stream == "stdout" ? Stream::out : Stream::err),
                           time, line, event["redraws"].is_true()});
    if (replay_.has_seen_end()) changed_.notify();
  }

  kube::Client& client_;
  std::optional<RemoteCoordinator> coordinator_;
  Successors successors_;
  JobPod pod_;
  LogReplay& replay_;
  kube::Notice notice_;
  bool is_gone_ = false;
  bool is_done_ = false;
  Notifier changed_;

  /// Where the next frame of the saved log begins, and how long that log was at first.
  std::size_t offset_ = 0;
  std::optional<std::size_t> known_size_;
  bool is_refused_ = false;
  std::string log_id_;
  /// What has been shown, and the part of it that earlier logs have given.
  EarlierLog shown_;
  EarlierLog shown_before_;

  std::optional<WallTime> resume_after_;
  std::string first_printed_;
  std::size_t printed_count_ = 0;
};

}  // namespace

Task<bool> read_remote_log(kube::Client& client, RemoteCoordinator coordinator, Successors successors,
                           LogReplay& replay, kube::Notice notice) {
  RemoteLog log(client, std::move(coordinator), std::move(successors), replay, std::move(notice));
  co_return co_await log.run();
}

}  // namespace muster::detached
