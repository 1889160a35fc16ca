#pragma once

#include <cstdint>
#include <string>

#include "status/cause.hpp"

namespace muster {

constexpr int status_bad_input = 2;
constexpr int status_past_deadline = 124;
constexpr int status_muster_failed = 125;

/// How a program has ended.
struct Exit {
  /// What the end means for a restart.
  enum class Kind : std::uint8_t {
    exited,
    killed,       ///< By a signal.
    not_run,      ///< The program was not found (127) or could not be executed (126).
    unavailable,  ///< Its place could not be had, such as for an image that does not exist. Trying again is no use.
    disrupted,    ///< Its place was taken away, through no fault of the program.
    again,        ///< It has to start once more, whatever the restart policy says.
    unknown,      ///< Contact was lost. It may have done anything, and may still run.
  };

  static Exit exited(int code);
  static Exit killed(int signal);
  static Exit not_run(const std::string& program, int error_number);
  /// For an end at which the program gave no status. The status is then 125.
  static Exit without_status(Kind kind, Cause cause);
  static Exit outcome_unknown(std::string why);

  [[nodiscard]] bool ok() const noexcept { return status == 0; }
  /// It follows the program's name in a sentence, as in "exited with status 3".
  [[nodiscard]] std::string reason() const { return sentence(cause); }
  [[nodiscard]] std::string hint() const { return muster::hint(cause); }

  Kind kind = Kind::exited;
  /// As a shell would report it.
  int status = 0;
  Cause cause{Code::exited};
};

}  // namespace muster
