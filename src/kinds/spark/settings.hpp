#pragma once

// The settings of Spark's Kubernetes backend, whose work muster does in a session.

#include "kinds/common/job_plan.hpp"

namespace muster {

constexpr std::string_view kubernetes_settings = "spark.kubernetes.";

/// What those in `conf` say about the pods of `side`, as a pod template whose container is `container`. It objects to
/// those that a session cannot honour. `side` is `driver` or `executor`.
Json template_from_settings(const Cursor& conf, const std::string& side, const std::string& container);

}  // namespace muster
