#pragma once

#include "server/cluster.hpp"

namespace muster::server {

/// The jobs of one place, listed again whenever a watch says that they may have changed.
class ListFeed : public Feed {
 public:
  /// `place` is one of `Access::places`.
  ListFeed(Cluster& cluster, std::string place)
      : Feed(std::chrono::seconds(10)), cluster_(cluster), place_(std::move(place)) {}

  /// Waits for a listing other than `known` that has all that this server has written.
  Task<std::shared_ptr<const Listing>> next(std::shared_ptr<const Listing> known);

 private:
  Task<> produce() override;

  Cluster& cluster_;
  std::string place_;
  std::shared_ptr<const Listing> listing_;
  TimePoint listed_at_;
};

}  // namespace muster::server
