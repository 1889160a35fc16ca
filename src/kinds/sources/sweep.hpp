#pragma once

// The runs of `muster run --each`. It does no I/O.

#include "kinds/sources/script.hpp"

namespace muster {

constexpr std::size_t most_combinations = 10'000;

struct Combination {
  /// By name, in the order of the flags.
  std::vector<std::pair<std::string, std::string>> values;
  /// As in `lr=0.1,batch=32`. It is a folder's name, and no other combination has it.
  std::string label;
};

/// Each of `axes` is `NAME=a,b,c`, and the last one changes fastest. Throws `InputError`, also for a name that the
/// script does not use, or uses and is not given.
std::vector<Combination> combinations_of(const std::vector<std::string>& axes, const Script& script);
/// The script with the values in its arguments and variables, and with a folder of results of its own.
Script with_values(Script script, const Combination& combination);

}  // namespace muster
