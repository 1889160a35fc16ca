#pragma once

#include "cli/common/place.hpp"

namespace muster::cli {

struct GetOptions {
  std::string name;
  Place place;
  std::string format;
};

Task<int> get_job(Context& context, const GetOptions& options);

}  // namespace muster::cli
