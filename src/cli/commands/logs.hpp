#pragma once

#include "cli/common/io.hpp"
#include "cli/common/place.hpp"

namespace muster::cli {

struct LogsOptions {
  std::string name;
  Place place;
  LogView view;
  bool follow = false;
  std::int64_t tail = -1;
  Duration since{};
  bool chief = false;
  bool link = false;
  bool events = false;
};

Task<int> show_logs(Context& context, const LogsOptions& options);

}  // namespace muster::cli
