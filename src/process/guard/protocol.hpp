#pragma once

// The protocol between muster and a guard.

namespace muster::guard {

/// A packet socket. muster sends signal numbers as `int`, and the guard sends `Report`s. When muster closes it, the
/// guard kills the program and all its descendants.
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
};

}  // namespace muster::guard
