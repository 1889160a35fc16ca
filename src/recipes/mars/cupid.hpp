#pragma once

// Mars 0.6 in the dialect of MaxCompute's Cupid, which standard Kubernetes refuses.

#include "recipes/mars/settings.hpp"
#include "runtime/json.hpp"

namespace muster::mars {

constexpr const char* service_type_label = "mars/service-type";

struct Cupid {
  Settings settings;
  /// Pods have a network of their own. Otherwise they use their node's.
  bool hyper = false;

  [[nodiscard]] JsonObject role() const;
  [[nodiscard]] JsonObject role_binding() const;
  /// The parts that have replicas, in the order in which they are made.
  [[nodiscard]] std::vector<std::string> parts() const;
  /// A part's ReplicationController. `workers` has their IP addresses by pod name, for the coordinator.
  [[nodiscard]] JsonObject controller(const std::string& part, const Labels& workers = {}) const;
  /// The same with the values of the user's variables blanked.
  [[nodiscard]] JsonObject controller_to_show(const std::string& part, const Labels& workers = {}) const;
  /// The part's port. It is 0 if the part chooses one by itself.
  [[nodiscard]] int port_of(const std::string& part) const;
};

/// The name of a part's objects, such as `marsworker` for `worker`.
std::string controller_name(const std::string& part);

}  // namespace muster::mars
