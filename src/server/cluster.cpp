#include "server/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "jobs/local/local_jobs.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"

namespace muster::server {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t most_clients = 100;

std::string checked_name(const std::string& name) {
  if (!is_dns_label(name)) throw NotFound(fmt::format("\"{}\" cannot be the name of a job or namespace", name));
  return name;
}

/// The server's account makes a file's other objects, so they must be such as give a user no more than a pod has.
JobFile one_job_among(std::vector<Node> documents) {
  JobFile sorted = sort_documents(std::move(documents), request_body);
  const auto refuse_at = [](const Node& document, const std::string& why) {
    throw InputError(fmt::format("{}:{}: {}", request_body, document.line, why));
  };
  if (sorted.jobs.size() > 1) refuse_at(sorted.jobs[1], "this is a second job, but the server takes one at a time");
  for (const Node& other : sorted.companions) {
    if (const Node& addresses = other["spec"]["externalIPs"]; !addresses.is_null())
      refuse_at(addresses, "the server makes no Service with externalIPs, which could take other namespaces' traffic");
  }
  return sorted;
}

}  // namespace

std::string key_of(const std::string& what, const JobStatus& job) {
  return join({what, job.namespace_name, job.name, job.type, job.run()}, "/");
}

const User& the_server() {
  static const User server{.namespaces = {"*"}, .admin = true};
  return server;
}

std::string Access::choose_namespace(const std::string& wanted) const {
  if (!cluster_.config) throw Refusal(400, "with --local the server only shows this machine's sessions");
  std::string chosen = wanted.empty() ? user_.namespaces.front() : wanted;
  if (wanted.empty() && chosen == "*") chosen = cluster_.config->namespace_name;
  if (!is_dns_label(chosen)) throw InputError("\"" + chosen + "\" is not a namespace's name");
  if (!user_.may_use(chosen)) throw Refusal(403, fmt::format("{} may not use the namespace {}", user_.name, chosen));
  return chosen;
}

kube::Client& Access::client(const std::string& namespace_name) { return *shared_client(namespace_name); }

std::shared_ptr<kube::Client> Access::shared_client(const std::string& namespace_name) {
  const std::string chosen = choose_namespace(namespace_name);
  if (cluster_.clients.size() > most_clients) cluster_.clients.clear();
  std::shared_ptr<kube::Client>& client = cluster_.clients[chosen];
  if (!client) {
    kube::Config config = cluster_.config.value_or(kube::Config());
    config.namespace_name = chosen;
    client = std::make_shared<kube::Client>(std::move(config), cluster_.notice, 20s);
  }
  if (std::count(clients_.begin(), clients_.end(), client) == 0) clients_.push_back(client);
  return client;
}

Jobs& Access::open(const std::string& namespace_name, ClusterView view) {
  if (is_local())
    return *views_.emplace_back(make_local_jobs(cluster_.state_folder, view.type, cluster_.notice, view.run));
  // The sessions that run beside the server are not its users' to reach through their sockets.
  if (view.state_folder.empty()) view.state_folder = "/dev/null";
  return *views_.emplace_back(make_cluster_jobs(client(namespace_name), std::move(view), cluster_.notice));
}

Jobs& Access::all_in(const std::string& place, const std::string& type) {
  return open(place, {.all_namespaces = place.empty(), .type = type});
}

Jobs& Access::jobs_of(const JobStatus& job, const std::string& earlier_run, const std::string& scratch_folder) {
  ClusterView view{.state_folder = scratch_folder, .type = job.type, .run = earlier_run};
  if (!scratch_folder.empty()) view.choice = cluster_.choice;
  return open(job.namespace_name, std::move(view));
}

std::vector<std::string> Access::places(const std::string& namespace_name) const {
  if (is_local()) return {""};
  if (!namespace_name.empty()) return {choose_namespace(namespace_name)};
  return user_.may_use("*") ? std::vector<std::string>{""} : user_.namespaces;
}

bool Access::may_see(const JobStatus& status) const {
  return user_.admin || status.type != notebook_type || status.owner == user_.name;
}

TimePoint Access::lately() const {
  return std::max({now() - 2s, cluster_.shared->written_at, cluster_.shared->changed_at});
}

Task<std::shared_ptr<const Listing>> Access::listing(std::string place, std::string type) {
  const auto read = [&]() -> Task<Listing> {
    Listing all;
    for (JobStatus& status : co_await all_in(place, type).list(is_local())) {
      std::string json = valid_utf8(to_json_text(to_json(status)));
      all.push_back({std::move(status), std::move(json)});
    }
    co_return all;
  };
  co_return co_await cluster_.shared->listings.get(place + "/" + type, now(), read);
}

Task<std::vector<JobStatus>> Access::list(std::string namespace_name, std::string type) {
  std::vector<JobStatus> all;
  for (const std::string& place : places(namespace_name)) {
    const std::shared_ptr<const Listing> found = co_await listing(place, type);
    for (const Listed& each : *found) {
      if (may_see(each.status)) all.push_back(each.status);
    }
  }
  co_return all;
}

Task<std::shared_ptr<const JobStatus>> Access::get(JobName job, TimePoint not_before) {
  // This refuses a namespace that is not the user's, before an answer that was read for another could be given.
  Jobs& jobs = open(job.namespace_name, {.type = job.type, .run = job.earlier_run});
  const std::string key = join(
      {is_local() ? "" : choose_namespace(job.namespace_name), checked_name(job.name), job.type, job.earlier_run}, "/");
  const std::shared_ptr<const JobStatus> status =
      co_await cluster_.shared->statuses.get(key, not_before, [&] { return jobs.get(job.name); });
  if (!may_see(*status)) throw Refusal(403, fmt::format("the notebook {} is not {}'s", job.name, user_.name));
  co_return status;
}

void Access::admit(const Submission& submission) const {
  if (submission.type == notebook_type && submission.owner != user_.name && !user_.admin)
    throw Refusal(403, fmt::format("{} may not make a notebook for {}", user_.name, submission.owner));
  const Order* order = std::get_if<Order>(&submission.what);
  if (order == nullptr) return;
  for (const RoleSpec& role : order->plan.roles) {
    if (!role.files.empty())
      refuse(order->plan, "roles." + role.name + ".files",
             "these would be the server's files; use `muster up --detach`");
  }
}

Task<> Access::guard_own_namespace(kube::Client& client) const {
  const std::string& place = client.namespace_name();
  if (std::count(user_.namespaces.begin(), user_.namespaces.end(), place) > 0) co_return;
  bool is_own = client.config().is_of_pod && cluster_.config && cluster_.config->namespace_name == place;
  try {
    const Json review = co_await client.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {});
    is_own = Field(review)["status"]["userInfo"]["username"].text().starts_with("system:serviceaccount:" + place + ":");
  } catch (const kube::ApiError& error) {
    if (error.status != 404) throw;  // Kubernetes tells who is asking only from 1.28.
  }
  if (is_own) {
    throw Refusal(403, fmt::format("{0} may not submit into {1}, which is the server's own namespace, unless the file "
                                   "of users names {1} for {0}",
                                   user_.name, place));
  }
}

Task<Submission> Access::prepare(std::vector<Node> documents, std::string namespace_name, SubmitOptions options) {
  if (!namespace_name.empty() || is_local()) std::ignore = choose_namespace(namespace_name);
  options.owner = user_.name;
  const auto choose = [&](std::string from_document) -> Task<Destination> {
    const std::shared_ptr<kube::Client> chosen = shared_client(namespace_name.empty() ? from_document : namespace_name);
    co_return Destination{chosen, chosen->namespace_name()};
  };
  Submission submission =
      documents.size() == 1
          ? co_await muster::prepare(std::move(documents.front()), request_body, options, choose)
          : (co_await prepare_all(one_job_among(std::move(documents)), request_body, options, choose)).front();
  admit(submission);
  co_await guard_own_namespace(*submission.destination.client);
  co_return submission;
}

Task<std::shared_ptr<const JobStatus>> Access::submit(Submission submission, DetachOptions detaching) {
  const JobName job{submission.destination.namespace_name, submission.name, submission.type};
  detaching.coordinator = cluster_.coordinator;
  co_await muster::submit(std::move(submission), std::move(detaching), cluster_.notice);
  co_return co_await get(job);
}

}  // namespace muster::server
