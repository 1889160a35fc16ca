#include "server/shared/log_feed.hpp"

#include <fcntl.h>

#include <algorithm>

#include "jobs/detached/layout.hpp"
#include "jobs/log_replay.hpp"
#include "server/scratch.hpp"
#include "store/saved_log.hpp"

namespace muster::server {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t largest_spool = std::size_t{1} << 30;
constexpr std::size_t between_cuts = largest_spool / 16;
constexpr std::size_t most_pending = std::size_t{4} << 20;
constexpr std::size_t read_piece = std::size_t{256} << 10;
/// Each batch wakes every reader.
constexpr Duration gathering_time = 30ms;

bool is_stored(const JobStatus& job) { return job.has_results(KeptResults::State::stored); }

bool has_a_saved_log(const JobStatus& job) {
  const auto is_coordinator = [](const MemberStatus& each) { return each.member.unit == detached::role; };
  return job.backend == "local" || job.record ||
         std::any_of(job.all_members().begin(), job.all_members().end(), is_coordinator);
}

}  // namespace

std::shared_ptr<LogFeed> LogFeed::of(Cluster& cluster, const JobStatus& job, const std::string& earlier_run) {
  const std::string key = key_of("log", job);
  // Warm pods serve one run after another under the same anchor.
  if (!job.ended) cluster.shared->feeds.forget_if_ended(key);
  return cluster.shared->feeds.join<LogFeed>(key, cluster, job, earlier_run);
}

// It takes a pod to read a log from a claim, so that one is kept for longer.
LogFeed::LogFeed(Cluster& cluster, JobStatus job, std::string earlier_run)
    : Feed(is_stored(job) ? 5min : 10s),
      cluster_(cluster),
      job_(std::move(job)),
      earlier_run_(std::move(earlier_run)) {}

void LogFeed::note_caught_up() {
  if (end_of_old_lines_) return;
  end_of_old_lines_ = heard_;
  changed_.notify();
}

Task<> LogFeed::guess_when_caught_up() {
  if (has_a_saved_log(job_)) co_return;
  const WallTime began = std::chrono::system_clock::now();
  for (std::optional<std::size_t> before; std::exchange(before, heard_) != heard_ && newest_ < began;)
    co_await sleep_for(1s);
  note_caught_up();
}

Task<> LogFeed::write_pending() {
  const std::size_t size = pending_.size();
  co_await disk_.run([file = spool_, frames = std::exchange(pending_, {})] {
    if (const int error = write_fully(file->get(), frames); error != 0)
      throw Error("the server cannot spool this log: " + errno_text(error));
  });
  end_ += size;
  if (end_ >= (cuts_.empty() ? 0 : cuts_.back()) + between_cuts) cuts_.push_back(end_);
  if (end_ - begin_ > largest_spool) {
    begin_ = cuts_.front();
    cuts_.pop_front();
    co_await disk_.run([file = spool_, size = begin_] {
      ::fallocate(file->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size));
    });
  }
  changed_.notify();
}

Task<> LogFeed::keep_writing() {
  while (!has_all_ || !pending_.empty()) {
    co_await changed_.until([this] { return has_all_ || !pending_.empty(); });
    co_await with_timeout(gathering_time,
                          changed_.until([this] { return has_all_ || pending_.size() >= most_pending; }));
    co_await write_pending();
  }
}

Task<> LogFeed::produce() {
  spool_ = std::make_shared<Fd>(co_await disk_.run(open_scratch_file));
  const LogQuery query{.follow = true,
                       .on_history = [this](const Json& event) { history_.hear(event); },
                       .caught_up = [this] { note_caught_up(); },
                       .marks_doubts = true};
  const auto take = [this](const LogLines& lines) -> Task<> {
    const std::size_t before = pending_.size();
    append_frame(pending_, lines);
    heard_ += pending_.size() - before;
    newest_ = lines.time;
    if (before == 0 || pending_.size() >= most_pending) changed_.notify();
    co_await changed_.until([this] { return pending_.size() < most_pending; });
  };
  const auto follow_with = [&](std::string folder) -> Task<> {
    Access access(cluster_, the_server());
    co_await access.jobs_of(job_, earlier_run_, folder).logs(job_.name, query, take);
  };
  std::exception_ptr failure;
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope.spawn(keep_writing());
    try {
      co_await alongside(is_stored(job_) ? with_scratch_folder(follow_with) : follow_with(""), guess_when_caught_up());
    } catch (const Error&) {
      failure = std::current_exception();  // The lines that came before it are still passed on.
    }
    has_all_ = true;
    changed_.notify();
  });
  if (failure) std::rethrow_exception(failure);
}

Task<> LogFeed::caught_up() {
  return until([this] { return end_of_old_lines_.has_value(); });
}

Task<> LogFeed::read(LogQuery query, LogHandler handle, std::function<Task<>()> flush) {
  LogReplay replay(std::move(query), std::move(handle));
  std::size_t offset = 0;
  std::string unparsed;
  std::optional<std::size_t> present_end;
  for (bool has_caught_up = false; true;) {
    if (!present_end && end_of_old_lines_) present_end = heard_;
    if (!has_caught_up && present_end && offset >= *present_end) {
      has_caught_up = true;
      co_await replay.caught_up();
    }
    co_await flush();
    co_await until([&] { return offset < end_ || (!present_end && end_of_old_lines_); });
    if (offset == end_ && has_ended()) break;
    const std::size_t size = std::min(read_piece, end_ - offset);
    const std::string bytes =
        co_await disk_.run([file = spool_, offset, size] { return read_at(file->get(), offset, size); });
    if (offset < begin_) {
      offset = begin_;
      unparsed.clear();
      co_await replay.mark_gap("the server follows only the newest 1 GiB of a log, but a download has all of it");
      continue;
    }
    offset += bytes.size();
    std::string_view rest = unparsed += bytes;
    while (const std::optional<LogLines> lines = take_frame(rest)) co_await replay.take(*lines);
    unparsed.erase(0, unparsed.size() - rest.size());
  }
  co_await replay.caught_up();
  co_await flush();
}

}  // namespace muster::server
