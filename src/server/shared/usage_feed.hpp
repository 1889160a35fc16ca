#pragma once

#include <deque>

#include "server/cluster.hpp"

namespace muster::server {

/// What a job's replicas have used since someone first asked.
class UsageFeed : public Feed {
 public:
  UsageFeed(Cluster& cluster, JobStatus job) : Feed(std::chrono::minutes(5)), cluster_(cluster), job_(std::move(job)) {}

  /// The samples that are newer than `after`, and why the last look has given none. It waits for the first look.
  Task<JsonObject> since(std::optional<WallTime> after);

 private:
  struct Sample {
    WallTime time;
    JsonArray replicas;
  };
  Task<> produce() override;

  Cluster& cluster_;
  JobStatus job_;
  std::deque<Sample> samples_;
  std::optional<std::string> problem_;
};

}  // namespace muster::server
