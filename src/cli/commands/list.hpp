#pragma once

#include "cli/common/place.hpp"

namespace muster::cli {

struct ListOptions {
  Place place;
  std::string format;
  std::string phase;
  /// It is for notebooks.
  std::string owner;
  bool watch = false;
  bool ended = false;
};

Task<int> list_jobs(Context& context, const ListOptions& options);

}  // namespace muster::cli
