#pragma once

#include "http/server.hpp"
#include "server/cluster.hpp"

namespace muster::server {

/// One request of a known user.
struct Call {
  Access access;
  const http::Request& request;
  http::Reply& reply;
  /// What the route's `{…}` steps have matched, decoded.
  std::vector<std::string> steps;
  Labels query;

  /// YAML or JSON. Throws `InputError`.
  [[nodiscard]] Node document() const;
  /// The job that the path and the query name. Unless the client needs it `fresh`, it may be up to two seconds old.
  Task<std::shared_ptr<const JobStatus>> job(bool fresh);
  /// An answer about that job that all who ask within `age` share.
  Task<Json> shared(std::string what, JobStatus job, Duration age, std::function<Task<Json>()> read);
  /// Sends one JSON object a line, from `produce`, until that ends or the client hangs up. Its failure is the last
  /// line.
  Task<> stream(Task<> produce);
};

struct Route {
  std::string_view method;
  /// As in openapi.yaml.
  std::string_view path;
  /// Returns what to send, unless it has answered by itself.
  Task<Json> (*answer)(Call& call);
};

using Routes = std::vector<Route>;

// These are under /v1.
Routes job_routes();
Routes log_routes();
Routes submitting_routes();
Routes notebook_routes();
/// Under /api/v1; the caller puts their answers into Submarine's envelope. The first that matches counts.
Routes submarine_routes();

/// The parameter `tail`. Throws `InputError`.
std::int64_t tail_in(const Labels& query, std::int64_t fallback);

}  // namespace muster::server
