// Lists of jobs, and looks into one of them.

#include <sys/stat.h>

#include "jobs/inspect/replicas.hpp"
#include "jobs/notebooks/notebooks.hpp"
#include "jobs/submit/archive.hpp"
#include "kinds/registry.hpp"
#include "server/routes/routes.hpp"
#include "server/scratch.hpp"
#include "server/shared/list_feed.hpp"
#include "server/shared/log_feed.hpp"
#include "server/shared/usage_feed.hpp"
#include "status/stacks.hpp"

namespace muster::server {
namespace {
using namespace std::chrono_literals;
using Listings = std::vector<std::shared_ptr<const Listing>>;

/// The JSON array of those jobs that the user may see. `phase` may be empty.
std::string text_of(const Listings& listings, const Access& access, const std::string& phase) {
  std::string text = "[";
  for (const std::shared_ptr<const Listing>& listing : listings) {
    for (const Listed& each : *listing) {
      if (!access.may_see(each.status) || !(phase.empty() || each.status.has_phase(phase))) continue;
      text.append(text.size() > 1 ? "," : "").append(each.json);
    }
  }
  return text + "]";
}

JsonObject with_run(const JobStatus& status) {
  JsonObject json = to_json(status);
  json["run"] = status.run();
  return json;
}

Task<Json> me(Call& call) {
  const User& user = call.access.user();
  co_return JsonObject{{"name", user.name},
                       {"namespaces", json_array(user.namespaces)},
                       {"admin", user.admin},
                       {"local", call.access.is_local()}};
}

Task<Json> list_jobs(Call& call) {
  Listings listings;
  for (const std::string& place : call.access.places(call.query["namespace"]))
    listings.push_back(co_await call.access.listing(place, job_type(call.query["type"])));
  co_await call.reply.send(200, "application/json", text_of(listings, call.access, call.query["status"]));
  co_return nullptr;
}

Task<Json> events(Call& call) {
  Cluster& cluster = call.access.cluster();
  const std::vector<std::string> places = call.access.places("");
  Listings listings(places.size());
  Semaphore writing(1);
  const auto follow = [&](std::size_t at) -> Task<> {
    const std::shared_ptr<ListFeed> feed =
        cluster.shared->feeds.join<ListFeed>("list/" + places[at], cluster, places[at]);
    while (true) {
      listings[at] = co_await feed->next(listings[at]);
      if (std::count(listings.begin(), listings.end(), nullptr) > 0) continue;
      const Semaphore::Permit turn = co_await writing.acquire();
      co_await call.reply.write(R"({"type":"jobs","jobs":)" + text_of(listings, call.access, "") + "}\n");
    }
  };
  co_await call.stream(with_scope([&](Scope& scope) -> Task<> {
    for (std::size_t at = 0; at < places.size(); ++at) scope.spawn(follow(at));
    co_return;
  }));
  co_return nullptr;
}

Task<Json> get_job(Call& call) { co_return with_run(*co_await call.job(call.query["recent"] != "true")); }

Task<Json> delete_job(Call& call) {
  if (!call.query["run"].empty()) throw InputError("a job is deleted with all of its runs, so `run` cannot be given");
  JobStatus status = *co_await call.job(true);
  co_await call.access.jobs_of(status).remove(status.name);
  if (call.query["workspace"] == "true" && status.type == notebook_type)
    co_await remove_notebook_remains(call.access.client(status.namespace_name), status.name, true);
  status.phase = Phase::deleted;
  co_return to_json(status);
}

Task<Json> runs(Call& call) {
  call.query.erase("run");
  const JobStatus latest = *co_await call.job(false);
  co_return co_await call.shared("runs", latest, 1s, [&]() -> Task<Json> {
    std::vector<JobStatus> all = co_await call.access.jobs_of(latest).list(true);
    std::erase_if(all, [&](const JobStatus& each) {
      return each.name != latest.name || !each.ended || each.run() == latest.run();
    });
    std::sort(all.begin(), all.end(), [](const JobStatus& a, const JobStatus& b) { return a.started > b.started; });
    JsonArray found = only(with_run(latest));
    for (const JobStatus& each : all) found.emplace_back(with_run(each));
    co_return found;
  });
}

Task<Json> spec(Call& call) {
  const JobStatus job = *co_await call.job(true);
  co_return json_object(
      {{"spec", job.spec ? *job.spec : co_await call.access.jobs_of(job, call.query["run"]).spec(job.name)}});
}

Task<Json> timeline(Call& call) {
  const JobStatus job = *co_await call.job(false);
  co_return co_await call.shared("timeline", job, 1s, [&]() -> Task<Json> {
    const std::shared_ptr<LogFeed> log = LogFeed::of(call.access.cluster(), job, call.query["run"]);
    const std::vector<ClusterEvent> events = co_await call.access.jobs_of(job).cluster_events(job);
    std::string problem;
    try {
      if (!co_await with_timeout(5s, log->caught_up())) problem = "its log, which has its events, is still being read";
    } catch (const Error& error) {
      problem = error.what();
    }
    JsonArray moments;
    for (const Moment& moment : log->history().moments(job, events)) moments.emplace_back(to_json(moment));
    co_return JsonObject{{"moments", std::move(moments)}, {"problem", problem}};
  });
}

Task<Json> usage(Call& call) {
  const JobStatus job = *co_await call.job(false);
  const std::optional<WallTime> after = parse_time(call.query["after"]);
  if (!after && !call.query["after"].empty()) throw InputError("`after` is the time of a sample");
  Cluster& cluster = call.access.cluster();
  const std::shared_ptr<UsageFeed> feed = cluster.shared->feeds.join<UsageFeed>(key_of("usage", job), cluster, job);
  co_return co_await feed->since(after);
}

Task<Json> silence(Call& call) {
  JobStatus job = *co_await call.job(false);
  co_return co_await call.shared("silence", job, 3s, [&]() -> Task<Json> {
    co_await add_silence(call.access.jobs_of(job), job);
    JsonObject seconds;
    for (const MemberStatus& each : job.all_members()) {
      if (each.silent) seconds[each.member.name] = each.silent->count();
    }
    co_return seconds;
  });
}

Task<Json> stacks(Call& call) {
  const JobStatus job = *co_await call.job(false);
  if (job.ended) throw NotFound("this run has ended, so it has no processes");
  co_return co_await call.shared("stacks", job, 0s, [&]() -> Task<Json> {
    const Inspections all = co_await call.access.jobs_of(job).inspect(job.name, {.wants_stacks = true});
    JsonObject problems;
    for (const Inspected& place : all) {
      if (!place.problem.empty()) problems[place.name] = place.problem;
    }
    co_return JsonObject{{"groups", to_json(group_stacks(all))}, {"problems", std::move(problems)}};
  });
}

/// The tar file is made whole first, so that its length is known, and a client can tell if it has been cut short.
Task<Json> results(Call& call) {
  const JobStatus job = *co_await call.job(true);
  std::shared_ptr<Fd> tar;
  const auto pack = [&](std::string folder) -> Task<> {
    const std::string copy = folder + "/results";
    co_await run_blocking([copy] { make_private_folder(copy); });
    co_await call.access.jobs_of(job, call.query["run"], folder).copy_results(job.name, copy);
    tar = std::make_shared<Fd>(co_await run_blocking([copy] { return tar_of(copy); }));
  };
  co_await with_scratch_folder(pack);
  Worker disk;
  const std::size_t size = co_await disk.run([tar] {
    struct stat file{};
    if (::fstat(tar->get(), &file) != 0) throw_errno("cannot read the packed results");
    return static_cast<std::size_t>(file.st_size);
  });
  call.reply.headers.emplace_back("Content-Length", std::to_string(size));
  co_await call.reply.begin("application/x-tar");
  constexpr std::size_t piece = std::size_t{1} << 20;
  for (std::size_t offset = 0; offset < size; offset += piece)
    co_await call.reply.write(co_await disk.run([tar, offset] { return read_at(tar->get(), offset, piece); }));
  co_return nullptr;
}

}  // namespace

Routes job_routes() {
  return {
      {"GET", "/v1/me", me},
      {"GET", "/v1/events", events},
      {"GET", "/v1/jobs", list_jobs},
      {"GET", "/v1/jobs/{namespace}/{name}", get_job},
      {"DELETE", "/v1/jobs/{namespace}/{name}", delete_job},
      {"GET", "/v1/jobs/{namespace}/{name}/runs", runs},
      {"GET", "/v1/jobs/{namespace}/{name}/spec", spec},
      {"GET", "/v1/jobs/{namespace}/{name}/timeline", timeline},
      {"GET", "/v1/jobs/{namespace}/{name}/usage", usage},
      {"GET", "/v1/jobs/{namespace}/{name}/silence", silence},
      {"GET", "/v1/jobs/{namespace}/{name}/stacks", stacks},
      {"GET", "/v1/jobs/{namespace}/{name}/results", results},
  };
}

}  // namespace muster::server
