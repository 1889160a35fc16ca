#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace muster {

enum class Stream : std::uint8_t {
  out,
  err,
  merged,  ///< stdout or stderr: for lines from the kubelet, which does not keep them apart.
};

/// Whole lines from one program. The views are valid only during the call that receives them.
struct LogLines {
  /// The name of what wrote the lines, such as `worker-0`, `worker-0/sidecar`, `solve-2` or `solve`.
  std::string_view source;
  Stream stream = Stream::merged;
  /// When they were written, by the clock of the program's machine. For lines from the kubelet, it is when muster read
  /// them.
  std::chrono::system_clock::time_point time;
  /// One or more lines, each ending in a newline. The bytes are as the program wrote them, and may be invalid UTF-8.
  std::string_view text;
  /// Each line takes the place of the one before it in this source's stream, as the states of a progress bar do.
  bool redraws = false;
};

}  // namespace muster
