#include "plan/paths.hpp"

#include <map>
#include <set>
#include <utility>

#include "runtime/text.hpp"

namespace muster {
namespace {

std::vector<std::string>::const_iterator first_kept(const KeptPath& path) {
  return path.steps.end() - static_cast<std::ptrdiff_t>(std::min(path.kept, path.steps.size()));
}

}  // namespace

KeptPath KeptPath::of(std::string_view path) {
  std::vector<std::string> steps = split(path, '/');
  std::erase_if(steps, [](const std::string& step) { return step.empty() || step == "." || step == ".."; });
  return {std::move(steps)};
}

std::string KeptPath::name() const { return join({first_kept(*this), steps.end()}, "/"); }

void tell_apart(std::vector<KeptPath>& paths) {
  for (bool changed = true; std::exchange(changed, false);) {
    // Names that begin alike get in each other's way, unless they have left out the same folders.
    std::map<std::string, std::set<std::string>> left_out_before;
    for (const KeptPath& path : paths) {
      if (!path.steps.empty())
        left_out_before[*first_kept(path)].insert(join({path.steps.begin(), first_kept(path)}, "/"));
    }
    for (KeptPath& path : paths) {
      if (path.kept >= path.steps.size() || left_out_before.at(*first_kept(path)).size() == 1) continue;
      ++path.kept;
      changed = true;
    }
  }
}

}  // namespace muster
