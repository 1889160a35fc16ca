#include "status/exit.hpp"

#include <cerrno>

#include "plan/names.hpp"
#include "runtime/file.hpp"

namespace muster {

Exit Exit::exited(int code) { return {Kind::exited, code, {.code = Code::exited, .number = code}}; }

Exit Exit::killed(int signal) { return {Kind::killed, 128 + signal, {Code::killed, signal_name(signal)}}; }

Exit Exit::not_run(const std::string& program, int error_number) {
  if (error_number == ENOENT || error_number == ENOTDIR)
    return {Kind::not_run, 127, {Code::program_not_found, program}};
  return {Kind::not_run,
          126,
          {.code = Code::program_not_executable, .subject = program, .message = errno_text(error_number)}};
}

Exit Exit::without_status(Kind kind, Cause cause) { return {kind, status_muster_failed, std::move(cause)}; }

Exit Exit::outcome_unknown(std::string why) {
  return without_status(Kind::unknown, {.code = Code::outcome_unknown, .message = std::move(why)});
}

}  // namespace muster
