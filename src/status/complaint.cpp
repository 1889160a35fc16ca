#include "status/complaint.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>

#include "runtime/text.hpp"

namespace muster {
namespace {

/// An error that is further from the end than this is one that the program has outlived.
constexpr std::size_t recent = 15;
constexpr std::size_t longest_line = 200;

/// The words of gloo, NCCL, PyTorch's store, gRPC, JAX, XGBoost and the C library, in lower case.
bool speaks_of_a_peer(std::string_view line) {
  constexpr std::array phrases{"closed by peer",
                               "reset by peer",
                               "closed by remote peer",
                               "broken pipe",
                               "distnetworkerror",
                               "diststoreerror",
                               "ncclremoteerror",
                               "remote process exited",
                               "rendezvousconnectionerror",
                               "socket closed",
                               "unavailableerror",
                               "coordination service",
                               "another task died",
                               "remote worker",
                               "shutdown barrier",
                               "other end is likely closed",
                               "poll error condition"};
  const std::string lower = lower_case(line);
  return std::any_of(phrases.begin(), phrases.end(), [&](const char* phrase) { return contains(lower, phrase); });
}

/// PyTorch puts `[rank1]: ` before each line of a traceback.
std::string_view without_rank(std::string_view line) {
  const std::size_t end = line.find("]: ");
  return line.starts_with("[rank") && end != std::string_view::npos ? line.substr(end + 3) : line;
}

/// The last line of a Python traceback follows an indented line, and begins with the exception's class.
bool ends_a_traceback(std::string_view before, std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  return before.starts_with("  ") && std::all_of(name.begin(), name.end(), fits) &&
         (name.ends_with("Error") || name.ends_with("Exception"));
}

Complaint complaint_in(std::string_view line) {
  return {speaks_of_a_peer(line) ? Complaint::Kind::peer : Complaint::Kind::own,
          valid_utf8(trim(line).substr(0, longest_line))};
}

/// XGBoost follows its error with so many native frames that the error would no longer count as recent.
std::vector<std::string> without_native_frames(std::vector<std::string> lines) {
  std::erase_if(lines, [](const std::string& line) { return trim(line).empty() || trim(line).starts_with("[bt] ("); });
  return lines;
}

/// The number in a line of torchrun's summary, such as "  exitcode  : 7 (pid: 30206)".
std::optional<std::int64_t> number_after(std::string_view key, std::string_view line) {
  std::vector<std::string> words = split(line, ' ');
  std::erase(words, "");
  return words.size() >= 3 && words[0] == key && words[1] == ":" ? parse_integer(words[2]) : std::nullopt;
}

/// A rank that has ended without an exception, as torchrun's summary tells of it. The status 1 belongs to an exception,
/// torchrun itself sends TERM, and NCCL aborts when it loses a peer, so those three explain nothing.
std::optional<Complaint> silent_end_of_a_rank(const std::vector<std::string>& lines) {
  for (std::size_t at = lines.size(); at-- > 1;) {
    const auto status = number_after("exitcode", lines[at]);
    const auto rank = number_after("rank", lines[at - 1]);
    if (!status || !rank || *status == 1 || *status == -SIGTERM || *status == -SIGABRT) continue;
    return Complaint{Complaint::Kind::own, *status < 0 ? fmt::format("rank {} was killed by signal {}", *rank, -*status)
                                                       : fmt::format("rank {} exited with status {}", *rank, *status)};
  }
  return std::nullopt;
}

}  // namespace

std::string Complaint::signature() const {
  std::string words = line;
  std::erase_if(words, [](unsigned char c) { return std::isdigit(c) != 0; });
  return words;
}

Complaint read_complaint(const std::vector<std::string>& all_last_lines) {
  const std::vector<std::string> last_lines = without_native_frames(all_last_lines);
  bool under_torchrun = false;
  std::optional<Complaint> about_a_peer;
  for (std::size_t at = last_lines.size(); at-- > 0;) {
    const std::size_t age = last_lines.size() - 1 - at;
    const std::string_view line = without_rank(last_lines[at]);
    if (at == 0 || !ends_a_traceback(without_rank(last_lines[at - 1]), line)) {
      if (age < recent && !about_a_peer && speaks_of_a_peer(line)) about_a_peer = complaint_in(line);
    } else if (contains(line, "ChildFailedError")) {
      under_torchrun = true;
    } else if (under_torchrun) {
      // Several ranks share this log, so one of them may be the cause and the others its peers.
      Complaint found = complaint_in(line);
      if (found.kind == Complaint::Kind::own) return found;
      about_a_peer = std::move(found);
    } else if (age < recent) {
      // The message of a framework's exception may go on over several lines, and speak of the peer only there.
      const bool is_a_frameworks = contains(line.substr(0, line.find(':')), ".");
      const Complaint found = complaint_in(line);
      return about_a_peer && found.kind == Complaint::Kind::own && is_a_frameworks ? *about_a_peer : found;
    }
  }
  const std::optional<Complaint> silent = under_torchrun ? silent_end_of_a_rank(last_lines) : std::nullopt;
  return silent.value_or(about_a_peer.value_or(Complaint{}));
}

}  // namespace muster
