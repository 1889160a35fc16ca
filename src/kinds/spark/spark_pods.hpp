#pragma once

#include "kinds/common/job_plan.hpp"

namespace muster {

/// A driver's or executor's size, from its own fields or else from `conf`, to which it is written back.
struct SparkSize {
  int cores = 1;
  std::int64_t heap_mebibytes = 0;
  /// This includes the memory overhead.
  std::int64_t pod_mebibytes = 0;
};

/// `side` is `driver` or `executor`. Both throw `InputError`.
SparkSize read_spark_size(const Cursor& spec, const std::string& side, Labels& conf);
/// The pod template that the operator and spark-submit would make between them. Its first container is the main one.
JsonObject spark_template(const Cursor& spec, const std::string& side, const SparkSize& size, JsonObject container);

}  // namespace muster
