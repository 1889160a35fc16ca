#pragma once

// The protocol between a guard and its owner, which is muster or an agent.

namespace muster::agent::guard {

/// A packet socket. The owner sends signal numbers as `int`, negated for a signal to the program alone, and the
/// guard sends `Report`s. When the owner closes it, the guard kills the program and all its descendants.
constexpr int control_fd = 3;
/// A file of NUL-terminated strings: the folder, the number of arguments, the arguments, then the environment.
constexpr int request_fd = 4;

struct Report {
  enum Kind : int {  // NOLINT(performance-enum-size): no padding may cross the socket
    started,         // value: the program's process ID
    bad_folder,      // value: errno
    not_run,         // value: errno
    ended,           // value: a wait status
  };
  Kind kind;
  int value;
  /// With `ended`: the most KiB that the program, or any one of the children that it has waited for, has had in memory.
  unsigned peak_memory = 0;
};

}  // namespace muster::agent::guard
