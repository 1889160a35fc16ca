#pragma once

// What a program's last lines say about its failure. When one rank fails, its peers fail too, with connection errors,
// and they often exit before it does. Only the lines tell the two apart.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace muster {

/// How many last lines `read_complaint` needs, since torchrun prints a long summary after the error of its rank.
constexpr std::size_t lines_to_judge = 80;

struct Complaint {
  enum class Kind : std::uint8_t {
    none,
    own,   ///< The lines end in an uncaught exception that is not about a peer, or tell of a rank that died.
    peer,  ///< The lines end in an error about a lost connection to another process.
  };
  Kind kind = Kind::none;
  /// The line that names the error, such as "ValueError: bad batch".
  std::string line;

  /// Equal for complaints that differ only in numbers, such as ranks, ports and addresses.
  [[nodiscard]] std::string signature() const;
};

Complaint read_complaint(const std::vector<std::string>& last_lines);

}  // namespace muster
