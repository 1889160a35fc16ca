#pragma once

// What the routes do, on behalf of one user. The server keeps nothing: every answer comes from the cluster.

#include "jobs/submit/submit.hpp"
#include "server/users.hpp"

namespace muster::server {

/// An answer other than 200.
class Refusal : public Error {
 public:
  Refusal(int code, const std::string& message) : Error(message), status(code) {}
  int status;
};

/// The server's settings, and its connections.
struct Cluster {
  /// It is absent with --local.
  std::optional<kube::Config> config;
  std::string state_folder;
  CoordinatorImage coordinator;
  /// What holds for every job that it submits.
  SubmitOptions submitting;
  kube::Notice notice;
  /// One for each namespace that was used lately.
  std::map<std::string, std::shared_ptr<kube::Client>> clients;
};

struct Submitted {
  std::string namespace_name;
  std::string name;
  std::string type;
};

/// It throws `Refusal` for what its user may not do.
class Access {
 public:
  Access(Cluster& cluster, const User& user) : cluster_(cluster), user_(user) {}

  [[nodiscard]] const User& user() const noexcept { return user_; }
  [[nodiscard]] bool is_local() const noexcept { return !cluster_.config; }
  /// `wanted`, or the user's default if that is empty.
  [[nodiscard]] std::string choose_namespace(const std::string& wanted) const;
  /// These two last as long as this does.
  kube::Client& client(const std::string& namespace_name);
  Jobs& jobs(const std::string& namespace_name, const std::string& type);

  /// In all the user's namespaces, unless one is named. Others' notebooks are left out.
  Task<std::vector<JobStatus>> list(std::string namespace_name, std::string type);
  Task<> watch(std::function<void()> changed);
  /// Call this before anything is done to a job: it refuses another user's notebook.
  Task<JobStatus> get(Submitted job);

  /// A manifest, a Submarine spec or a session file. With `update`, it replaces the job of that name.
  Task<Submitted> submit(Node document, std::string namespace_name, bool update = false);

 private:
  [[nodiscard]] bool may_see(const JobStatus& status) const;
  std::vector<Jobs*> views(const std::string& namespace_name, const std::string& type);
  Jobs& open(const std::string& namespace_name, const std::string& type, bool everywhere);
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

}  // namespace muster::server
