
#include "jobs/notebooks/notebooks.hpp"
#include "kinds/registry.hpp"
#include "runtime/semaphore.hpp"
#include "server/routes.hpp"

namespace muster::server {
namespace {
using namespace std::chrono_literals;

Task<JobStatus> find(Call& call, std::string type) {
  return call.access.get({call.steps.at(0), call.steps.at(1), std::move(type)});
}

/// The view is for the job's type, so that it finds the very job that `find` has allowed.
Jobs& jobs_of(Call& call, const JobStatus& status) { return call.access.jobs(call.steps.at(0), status.type); }

Task<Json> me(Call& call) {
  const User& user = call.access.user();
  co_return JsonObject{{"name", user.name},
                       {"namespaces", json_array(user.namespaces)},
                       {"admin", user.admin},
                       {"local", call.access.is_local()}};
}

Task<Json> list_jobs(Call& call) {
  JsonArray chosen;
  for (const JobStatus& status : co_await call.access.list(call.query["namespace"], job_type(call.query["type"]))) {
    if (call.query["status"].empty() || status.has_phase(call.query["status"])) chosen.emplace_back(to_json(status));
  }
  co_return chosen;
}

Task<Json> submit_job(Call& call) {
  co_return to_json(co_await call.access.get(co_await call.access.submit(call.document(), call.query["namespace"])));
}

Task<JobStatus> find_job(Call& call) { return find(call, job_type(call.query["type"])); }

Task<Json> get_job(Call& call) { co_return to_json(co_await find_job(call)); }

Task<Json> delete_job(Call& call) {
  JobStatus status = co_await find_job(call);
  co_await jobs_of(call, status).remove(call.steps.at(1));
  if (call.query["workspace"] == "true" && status.type == notebook_type)
    co_await remove_notebook_remains(call.access.client(call.steps.at(0)), call.steps.at(1), true);
  status.phase = Phase::deleted;
  co_return to_json(status);
}

Task<Json> job_logs(Call& call) {
  const JobStatus status = co_await find_job(call);
  LogQuery query{.follow = call.query["follow"] == "true"};
  if (call.query.contains("tail")) query.tail = tail_in(call.query, 0);
  if (!call.query["source"].empty()) query.filter = {{call.query["source"]}, {}, "", ""};
  Semaphore writing(1);
  const auto send = [&](const LogLines& lines) -> Task<> {
    std::string text;
    append_formatted(text, lines, {.json = true});
    const Semaphore::Permit turn = co_await writing.acquire();
    co_await call.reply.write(text);
  };
  co_await call.stream(jobs_of(call, status).logs(call.steps.at(1), query, send));
  co_return nullptr;
}

Task<Json> events(Call& call) {
  bool stale = false;
  Notifier news;
  const auto send = [&]() -> Task<> {
    while (true) {
      // Also when nothing has changed, so that proxies keep the stream and durations move on.
      co_await with_timeout(30s, news.until([&] { return std::exchange(stale, false); }));
      JsonArray jobs;
      for (const JobStatus& status : co_await call.access.list("", "")) jobs.emplace_back(to_json(status));
      co_await call.reply.write(valid_utf8(to_json_text(JsonObject{{"type", "jobs"}, {"jobs", jobs}})) + "\n");
      co_await sleep_for(500ms);
    }
  };
  co_await call.stream(alongside(send(), call.access.watch([&] {
    stale = true;
    news.notify();
  })));
  co_return nullptr;
}

template <bool Running>
Task<Json> set_running(Call& call) {
  co_await find(call, notebook_type);
  const std::unique_ptr<ClusterJob> job =
      co_await set_notebook_running(call.access.client(call.steps.at(0)), call.steps.at(1), Running);
  co_return to_json(co_await job->status());
}

Task<Json> token(Call& call) {
  co_await find(call, notebook_type);
  co_return json_object({{"token", co_await notebook_token(call.access.client(call.steps.at(0)), call.steps.at(1))}});
}

}  // namespace

const std::vector<Route>& own_routes() {
  static const std::vector<Route> routes{
      {"GET", "/v1/me", me},
      {"GET", "/v1/events", events},
      {"GET", "/v1/jobs", list_jobs},
      {"POST", "/v1/jobs", submit_job},
      {"GET", "/v1/jobs/{namespace}/{name}", get_job},
      {"DELETE", "/v1/jobs/{namespace}/{name}", delete_job},
      {"GET", "/v1/jobs/{namespace}/{name}/logs", job_logs},
      {"POST", "/v1/notebooks/{namespace}/{name}/start", set_running<true>},
      {"POST", "/v1/notebooks/{namespace}/{name}/stop", set_running<false>},
      {"GET", "/v1/notebooks/{namespace}/{name}/token", token},
  };
  return routes;
}

}  // namespace muster::server
