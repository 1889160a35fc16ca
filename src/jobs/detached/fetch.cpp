#include "jobs/detached/fetch.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "backend/kubernetes/concessions.hpp"
#include "jobs/detached/layout.hpp"
#include "runtime/worker.hpp"
#include "session/coordinator.hpp"
#include "session/files/fetch.hpp"
#include "session/files/transfer.hpp"
#include "status/report.hpp"

namespace muster::detached {
namespace {
using namespace std::chrono_literals;

constexpr const char* reader_role = "reader";

/// Until it has its record, a run is not shown, and `muster gc` removes it in time.
Task<> save_log(AgentClient& agent, std::string kept, Fetch fetch) {
  const RunFolder folder = co_await run_blocking(
      [state = fetch.state_folder, name = fetch.status.name] { return create_run(state, name).folder; });
  bool is_whole = false;
  const auto copy = [&]() -> Task<> {
    co_await download(agent, kept, {kept_log}, folder.log());
    co_await run_blocking([folder, record = to_json(fetch.status)] { write_record(folder, record); });
    is_whole = true;
  };
  const auto clean_up = [&]() -> Task<> {
    if (!is_whole) co_await run_blocking([path = folder.path] { remove_tree(path); });
  };
  co_await finally(copy(), clean_up(), 10s);
}

Task<> copy_kept(AgentClient& agent, std::string kept, Fetch fetch) {
  const std::vector<std::vector<Found>> found =
      co_await find_in(agent, {{kept, kept_results, false}, {kept, kept_log, false}});
  if (found[0].empty()) throw Error("the folder " + kept + " is gone, or has no results in it");
  if (!fetch.to.empty()) {
    const std::string to = co_await run_blocking([path = fetch.to] {
      std::error_code absent;
      const std::string real = std::filesystem::canonical(path, absent);
      return absent ? path : real;
    });
    std::vector<std::string> folders = fetch.status.results.value_or(KeptResults()).folders;
    for (std::string& folder : folders) folder = std::filesystem::path(to) / folder;
    EarlierResults earlier(fetch.state_folder, fetch.status.name, fetch.notice);
    Fetcher fetcher(agent, {found[0].front().real_path}, fetch.notice, earlier.below(std::move(folders)));
    co_await fetcher.fetch({{found[0].front(), to}});
  }
  if (fetch.only_looks) co_return;
  if (found[1].empty()) {
    fetch.notice("no log has been kept");
  } else {
    co_await save_log(agent, std::move(kept), std::move(fetch));
  }
}

Plan reader_plan(const Store& store, const std::string& job) {
  RoleSpec reader{.name = reader_role,
                  .main = {.image = store.image,
                           .workdir = Value("/"),
                           .resources = {{{"cpu", "10m"}, {"memory", "32Mi"}}, {{"cpu", "1"}, {"memory", "512Mi"}}}},
                  .volumes = {{.name = "store",
                               .kind = Volume::Kind::claim,
                               .source = store.claim,
                               .path = claim_folder,
                               .read_only = true}},
                  .pod = {.annotations = {{helper_annotation, to_json_text(json_object(store.labels))}},
                          .pull_secrets = store.pull_secrets,
                          .run_as_user = store.user}};
  return {.name = fmt::format("{}-fetch-{}", job.substr(0, 36), random_token(6)), .roles = {std::move(reader)}};
}

}  // namespace

Task<> fetch_from_pod(RemoteCoordinator coordinator, Fetch fetch) {
  if (fetch.status.results) fetch.status.results->state = KeptResults::State::fetched;
  co_await coordinator.visit([&](std::shared_ptr<AgentClient> agent) { return copy_kept(*agent, kept_folder, fetch); });
  if (fetch.only_looks) co_return;
  try {
    co_await coordinator.control({"POST", fetched_route},
                                 [](http::MessageReader& reply) -> Task<> { co_await control::read_reply(reply); });
  } catch (const Error& error) {
    throw Error(fmt::format("all has been copied, but the coordinator could not be told, and may still hold it: {}",
                            error.what()));
  }
}

Task<> fetch_from_claim(Store store, SessionOptions cluster, Fetch fetch) {
  cluster.lease = 1min;
  cluster.state_folder = "/dev/null";  // This session is nobody's job, so it leaves no saved run.
  cluster.on_event = [&](const Event& event) {
    const Code code = code_named(event.member.code);
    if (code == Code::unschedulable || code == Code::image_pull_delayed || code == Code::waiting_for_remedy)
      fetch.notice("the pod that is to read the claim " + event.member.detail);
  };
  Coordinator reader(reader_plan(store, fetch.status.name), cluster);
  std::optional<std::string> problem;
  const auto copy = [&]() -> Task<> {
    const std::shared_ptr<AgentClient> agent =
        co_await reader.ready(reader_role) ? reader.agent_of({reader_role, 0}) : nullptr;
    try {
      if (agent) co_await copy_kept(*agent, fmt::format("{}/{}", claim_folder, store.path), fetch);
      if (agent) problem = "";
    } catch (const Error& error) {
      problem = error.what();
    }
    reader.stop("it has been read", 0);
  };
  const Outcome outcome = co_await alongside(reader.run(), copy());
  if (problem != "")
    throw Error(fmt::format("the claim {} cannot be read: {}", store.claim, problem.value_or(describe(outcome))));
}

}  // namespace muster::detached
