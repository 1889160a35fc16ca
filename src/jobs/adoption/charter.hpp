#pragma once

// What a successor needs besides the plan and the state, in order to be the coordinator that its predecessor was.

#include "jobs/detached/order.hpp"

namespace muster {

struct Charter {
  /// Only the options that concern the session itself are kept.
  SessionOptions options;
  /// It is set for a session that leaves a record in the cluster.
  std::optional<RecordSettings> record;
  /// The coordinator's folder, in which the plan's relative paths begin.
  std::string folder;
  bool is_detached = false;
};

std::string encode_charter(Charter charter);
Charter decode_charter(const std::string& text);

/// Makes a new session one that can be adopted, unless it runs on this machine.
Succession first_succession(const SessionOptions& options, std::optional<RecordSettings> record = {});

}  // namespace muster
