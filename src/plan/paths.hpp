#pragma once

// Names for files that are copied into one folder.

#include <string>
#include <string_view>
#include <vector>

namespace muster {

/// A path, and how many of its last steps it keeps as its name.
struct KeptPath {
  std::vector<std::string> steps;
  std::size_t kept = 1;

  /// It leaves out empty steps, `.` and `..`.
  static KeptPath of(std::string_view path);
  [[nodiscard]] std::string name() const;
};

/// Makes paths that would overwrite one another keep as many more steps as it takes to tell them apart. So
/// `train/metrics.json` and `eval/metrics.json` keep their folders, while `out/model.pt` beside them does not.
void tell_apart(std::vector<KeptPath>& paths);

}  // namespace muster
