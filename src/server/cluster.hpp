#pragma once

// What the routes do, on behalf of one user. The server stores nothing: every answer comes from the cluster.

#include "jobs/cluster/cluster_jobs.hpp"
#include "jobs/submit/submit.hpp"
#include "server/shared/answers.hpp"
#include "server/shared/feeds.hpp"
#include "server/users.hpp"

namespace muster::server {

/// An answer other than 200.
class Refusal : public Error {
 public:
  Refusal(int code, const std::string& message) : Error(message), status(code) {}
  int status;
};

/// A job with its JSON, which is made once for all who list it.
struct Listed {
  JobStatus status;
  std::string json;
};
using Listing = std::vector<Listed>;

/// What clients share, so that the cluster's load does not grow with their number. None of it has been filtered for a
/// user.
struct Shared {
  Answers<Listing> listings;
  Answers<JobStatus> statuses;
  Answers<Json> details;
  Feeds feeds;
  /// When this server last changed something, and when a watch last told of a change. `news` tells of both.
  TimePoint written_at;
  TimePoint changed_at;
  Notifier news;

  void note_write() {
    written_at = now();
    news.notify();
  }
};

/// The server's settings, and its connections.
struct Cluster {
  /// It is absent with --local.
  std::optional<kube::Config> config;
  kube::ConfigChoice choice;
  std::string state_folder;
  CoordinatorImage coordinator;
  /// What holds for every job that it submits.
  SubmitOptions submitting;
  /// Where browsers reach the cluster's ingress, and a domain whose subdomains lead to this server. Both may be empty.
  std::string notebook_url;
  std::string notebook_domain;
  kube::Notice notice;
  /// One for each namespace that was used lately.
  std::map<std::string, std::shared_ptr<kube::Client>> clients;
  std::unique_ptr<Shared> shared = std::make_unique<Shared>();
};

struct JobName {
  std::string namespace_name;
  std::string name;
  std::string type;
  /// It is empty for the latest run.
  std::string earlier_run;
};

inline JobName job_in(const JobStatus& status) { return {status.namespace_name, status.name, status.type}; }
/// The key under which clients share something about this run.
std::string key_of(const std::string& what, const JobStatus& job);

/// For work that is done once for several users. Each of them is checked before they get its result.
const User& the_server();

/// It throws `Refusal` for what its user may not do.
class Access {
 public:
  Access(Cluster& cluster, const User& user) : cluster_(cluster), user_(user) {}

  [[nodiscard]] Cluster& cluster() const noexcept { return cluster_; }
  [[nodiscard]] const User& user() const noexcept { return user_; }
  [[nodiscard]] bool is_local() const noexcept { return !cluster_.config; }
  /// `wanted`, or the user's default if that is empty.
  [[nodiscard]] std::string choose_namespace(const std::string& wanted) const;
  /// That namespace, or if it is empty all of the user's. An empty place stands for the whole cluster, or this machine.
  [[nodiscard]] std::vector<std::string> places(const std::string& namespace_name) const;
  [[nodiscard]] bool may_see(const JobStatus& status) const;
  /// An answer that was read after this time will do for a client that asks again and again.
  [[nodiscard]] TimePoint lately() const;

  // These three last as long as this does.
  kube::Client& client(const std::string& namespace_name);
  /// `place` must be one of `places`.
  Jobs& all_in(const std::string& place, const std::string& type);
  /// It finds the very job that `get` has allowed. Only with a `scratch_folder` can it read what is stored on a claim.
  Jobs& jobs_of(const JobStatus& job, const std::string& earlier_run = "", const std::string& scratch_folder = "");

  /// It has others' notebooks too. `place` must be one of `places`.
  Task<std::shared_ptr<const Listing>> listing(std::string place, std::string type);
  /// In all the user's namespaces, unless one is named. Others' notebooks are left out.
  Task<std::vector<JobStatus>> list(std::string namespace_name, std::string type);
  /// Call this before anything is done to a job: it refuses another user's notebook.
  Task<std::shared_ptr<const JobStatus>> get(JobName job, TimePoint not_before = now());

  /// Reads and checks a manifest with its other objects, a Submarine spec or a session file. It creates nothing.
  Task<Submission> prepare(std::vector<Node> documents, std::string namespace_name, SubmitOptions options);
  Task<std::shared_ptr<const JobStatus>> submit(Submission submission, DetachOptions detaching);

 private:
  Jobs& open(const std::string& namespace_name, ClusterView view);
  std::shared_ptr<kube::Client> shared_client(const std::string& namespace_name);
  /// Throws for what this user, or this server, may not submit.
  void admit(const Submission& submission) const;
  /// A job there could use the server's own account, and so take its rights. So `*` does not reach that far.
  Task<> guard_own_namespace(kube::Client& client) const;

  Cluster& cluster_;
  const User& user_;
  std::vector<std::shared_ptr<kube::Client>> clients_;
  std::vector<std::unique_ptr<Jobs>> views_;
};

/// What errors call a request's body.
constexpr const char* request_body = "the request";

}  // namespace muster::server
