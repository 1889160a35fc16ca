#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace muster {

enum class Stream : std::uint8_t {
  out,
  err,
  merged,  ///< Either one: Kubernetes does not keep them apart in a pod's log.
};

/// Whole lines from one program. The views are valid only during the call that gets them.
struct LogLines {
  /// `worker-0`, `worker-0/sidecar`, `solve-2` or `solve`.
  std::string_view source;
  Stream stream = Stream::merged;
  /// When muster read them.
  std::chrono::system_clock::time_point time;
  /// One or more lines, each ending in a newline. The bytes are the program's, valid UTF-8 or not.
  std::string_view text;
};

}  // namespace muster
