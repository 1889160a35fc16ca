#include "status/complaint.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "runtime/text.hpp"

namespace muster {
namespace {

/// An error that is further from the end than this is one that the program has outlived.
constexpr std::size_t recent = 15;
constexpr std::size_t longest_line = 200;

/// The words of gloo, NCCL, PyTorch's store, gRPC, JAX, XGBoost and the C library, in lower case.
bool speaks_of_a_peer(std::string_view line) {
  constexpr std::array phrases{"closed by peer",    "reset by peer",         "closed by remote peer",
                               "broken pipe",       "distnetworkerror",      "diststoreerror",
                               "ncclremoteerror",   "remote process exited", "rendezvousconnectionerror",
                               "socket closed",     "unavailableerror",      "coordination service",
                               "another task died", "remote worker",         "shutdown barrier"};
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

}  // namespace

std::string Complaint::signature() const {
  std::string words = line;
  std::erase_if(words, [](unsigned char c) { return std::isdigit(c) != 0; });
  return words;
}

Complaint read_complaint(const std::vector<std::string>& last_lines) {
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
      // An exception's message may go on over several lines, and speak of the peer only there.
      const Complaint found = complaint_in(line);
      return about_a_peer && found.kind == Complaint::Kind::own && line.starts_with("torch.") ? *about_a_peer : found;
    }
  }
  return about_a_peer.value_or(Complaint{});
}

}  // namespace muster
