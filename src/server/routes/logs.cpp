// A job's lines, as a stream of JSON objects or as a file of text.

#include "logs/lines.hpp"
#include "server/routes/routes.hpp"
#include "server/shared/log_feed.hpp"

namespace muster::server {
namespace {

constexpr std::size_t worth_sending = std::size_t{64} << 10;

/// Gathers lines for a client. Several readers of the kubelet may call it at once.
class Sender {
 public:
  Sender(http::Reply& reply, LogStyle style) : reply_(reply), style_(style) {}

  Task<> add(const LogLines& lines) {
    append_formatted(unsent_, lines, style_);
    if (unsent_.size() >= worth_sending) co_await flush();
  }

  Task<> flush() {
    const Semaphore::Permit turn = co_await writing_.acquire();
    co_await reply_.write(std::exchange(unsent_, {}));
  }

 private:
  http::Reply& reply_;
  LogStyle style_;
  std::string unsent_;
  Semaphore writing_{1};
};

Task<> send_lines(Call& call, JobStatus job, LogQuery query, Sender& sender) {
  const auto add = [&](const LogLines& lines) { return sender.add(lines); };
  if (query.follow || job.has_results(KeptResults::State::stored)) {
    const std::shared_ptr<LogFeed> feed = LogFeed::of(call.access.cluster(), job, call.query["run"]);
    co_return co_await feed->read(std::move(query), add, [&] { return sender.flush(); });
  }
  std::exception_ptr failure;
  try {
    co_await call.access.jobs_of(job, call.query["run"]).logs(job.name, std::move(query), add);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  co_await sender.flush();
  if (failure) std::rethrow_exception(failure);
}

LogQuery query_of(Call& call) {
  LogQuery query{.marks_doubts = true};
  if (call.query.contains("tail")) query.tail = tail_in(call.query, 0);
  if (!call.query["source"].empty()) query.filter = {{call.query["source"]}, {}, "", ""};
  return query;
}

Task<Json> stream_log(Call& call) {
  const bool follow = call.query["follow"] == "true";
  JobStatus job = *co_await call.job(!follow);
  LogQuery query = query_of(call);
  query.follow = follow;
  Sender sender(call.reply, {.json = true});
  co_await call.stream(send_lines(call, std::move(job), std::move(query), sender));
  co_return nullptr;
}

Task<Json> download_log(Call& call) {
  JobStatus job = *co_await call.job(true);
  LogQuery query = query_of(call);
  Sender sender(call.reply, {});
  co_await call.reply.begin("text/plain; charset=utf-8");
  std::string problem;
  try {
    co_await race(send_lines(call, std::move(job), std::move(query), sender), call.reply.abandoned());
  } catch (const Error& error) {
    problem = error.what();
  }
  if (!problem.empty()) co_await call.reply.write(gap_marker("the download has broken off, since " + problem));
  co_return nullptr;
}

}  // namespace

Routes log_routes() {
  return {{"GET", "/v1/jobs/{namespace}/{name}/logs", stream_log},
          {"GET", "/v1/jobs/{namespace}/{name}/logs.txt", download_log}};
}

}  // namespace muster::server
