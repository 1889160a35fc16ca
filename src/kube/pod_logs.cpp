#include "kube/pod_logs.hpp"

#include <fmt/core.h>

#include "logs/lines.hpp"
#include "runtime/trace.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;

/// Against connections that a middlebox has dropped without a word.
constexpr Duration idle_limit = 5min;
constexpr Duration reply_limit = 30s;
/// The node sends each line by itself. After a small read, the next lines are left to gather in the socket.
constexpr std::size_t worthwhile_read = std::size_t{24} << 10;
constexpr Duration gathering_time = 30ms;

}  // namespace

LogFollower::LogFollower(Client& client, ContainerRef container, Options options, Output output)
    : client_(client),
      container_(std::move(container)),
      options_(options),
      output_(std::move(output)),
      cursor_(options.shared) {}

Task<> LogFollower::attached() {
  return attached_changed_.until([this] { return attached_; });
}

Task<> LogFollower::silence(Duration limit, bool follow) {
  // The kubelet takes up to a second to end the stream of a container that has exited; a last read is quicker.
  if (!follow || co_await with_timeout(limit, ended_.wait()))
    co_await sleep_for(follow && !going_ && !removed_ ? 200ms : reply_limit);
}

Task<bool> LogFollower::read_connection(bool follow) {
  if (removed_) throw ApiError::from_reply(404, R"({"message":"its pod was deleted"})");
  const std::optional<WallTime> resume = cursor_.begin();
  http::Query query{{"container", container_.container}, {"timestamps", "true"}, {"follow", follow ? "true" : "false"}};
  if (const auto since = std::max(resume, options_.since)) query.emplace_back("sinceTime", format_time(*since));
  if (options_.previous) query.emplace_back("previous", "true");
  if (options_.tail && !resume) query.emplace_back("tailLines", std::to_string(*options_.tail));
  const std::string path = http::with_query(pods(container_.namespace_name).path(container_.pod) + "/log", query);
  const auto response = co_await with_timeout(reply_limit, client_.open_stream(path));
  if (!response) throw Error("no reply in " + format_duration(reply_limit));
  attached_ = true;
  attached_changed_.notify();
  Duration limit = idle_limit;
  while (true) {
    const std::optional<std::string_view> bytes =
        co_await run_until((*response)->body().read(), silence(limit, follow));
    if (!bytes) co_return false;
    if (bytes->empty()) break;
    if (const std::string_view fresh = cursor_.feed(*bytes); !fresh.empty()) {
      limit = options_.quiet_limit;
      co_await output_(fresh);
    }
    if (bytes->size() < worthwhile_read) co_await sleep_for(gathering_time);
  }
  if (const std::string complaint = cursor_.complaint(); !complaint.empty()) throw ApiError::from_reply(400, complaint);
  co_return true;
}

Task<> LogFollower::run() {
  Backoff backoff(100ms, 5s, 0.5);
  // The node removes a deleted pod's log quickly. That loses nothing if the stream before ran to its end.
  bool complete = false;
  std::string last_line;
  std::optional<TimePoint> unserved_since;
  for (int refusals = 0;;) {
    const bool last = ended_.is_set();
    const TimePoint started = now();
    std::string problem;
    bool pod_is_gone = false;
    try {
      complete = co_await read_connection(!last);
      last_line = cursor_.unfinished_line();
      if (last && complete) break;
    } catch (const ApiError& error) {
      if (options_.previous) throw;
      // A server that has just restarted refuses everyone for a moment.
      if (error.is_denied() && !cursor_.newest() && ++refusals >= 3) throw;
      problem = error.what();
      pod_is_gone = going_ && complete && error.status == 404;
      if (last && complete) break;
      const bool is_unserved = last && error.status >= 500 && !going_ && options_.delayed;
      if (is_unserved && !unserved_since) {
        unserved_since = now();
        options_.delayed(problem);
      }
      const bool is_patient = is_unserved && now() - unserved_since.value_or(now()) < options_.node_patience;
      if (last && !is_patient && (error.status == 404 || ++refusals >= 5)) {
        last_line = gap_marker("the rest of the log could not be read: " + problem);
        break;
      }
    } catch (const Error& error) {
      problem = error.what();
      complete = false;
    }
    attached_ = complete;
    if (!problem.empty()) trace(fmt::format("the log of {} was cut: {}", container_.pod, problem));
    if (now() - started > 5s) backoff.reset();
    // The watch will confirm that. Asking again at once would only load a server that is already behind.
    const TimePoint again = started + (pod_is_gone && !last ? Duration(5s) : backoff.next());
    co_await (last ? sleep_until(again) : race(sleep_until(again), race(ended_.wait(), restarted_.wait())));
  }
  attached_ = true;
  attached_changed_.notify();
  if (!last_line.empty()) co_await output_(last_line);
}

}  // namespace muster::kube
