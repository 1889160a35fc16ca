#include "kinds/registry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/names.hpp"

// One line for each folder. The folder defines `std::vector<Kind> muster::kinds::NAME()`, which gives one entry for
// each version of the kind.
// clang-format off
#define MUSTER_KINDS(KIND) \
  KIND(tensorflow)         \
  KIND(pytorch)            \
  KIND(jax)                \
  KIND(xgboost)            \
  KIND(mpi)                \
  KIND(spark)              \
  KIND(batch)              \
  KIND(jobset)             \
  KIND(trainjob)           \
  KIND(ray)                \
  KIND(dask)               \
  KIND(lws)                \
  KIND(notebook)           \
  KIND(cupid)
// clang-format on

namespace muster {
namespace kinds {
#define MUSTER_DECLARE(name) std::vector<Kind> name();
MUSTER_KINDS(MUSTER_DECLARE)
}  // namespace kinds

namespace {

void add_once(std::vector<std::string>& words, const std::string& word) {
  if (!word.empty() && std::count(words.begin(), words.end(), word) == 0) words.push_back(word);
}

}  // namespace

const std::vector<Kind>& all_kinds() {
  static const std::vector<Kind> all = [] {
    std::vector<Kind> found;
#define MUSTER_LIST(name) kinds::name(),
    for (const std::vector<Kind>& versions : {MUSTER_KINDS(MUSTER_LIST)})
      found.insert(found.end(), versions.begin(), versions.end());
    return found;
  }();
  return all;
}

const Kind& kind_with_plural(std::string_view plural) {
  return *std::find_if(all_kinds().begin(), all_kinds().end(), [&](const Kind& kind) { return kind.plural == plural; });
}

std::vector<std::string> kind_names() {
  std::vector<std::string> names;
  for (const Kind& kind : all_kinds()) add_once(names, kind.name);
  return names;
}

std::vector<std::string> job_types() {
  std::vector<std::string> types{session_type};
  for (const Kind& kind : all_kinds()) add_once(types, kind.type);
  return types;
}

std::string job_type(const std::string& typed) {
  std::string lower = lower_case(typed);
  if (lower.empty() || lower == session_type) return lower;
  for (const Kind& kind : all_kinds()) {
    const bool is_alias = std::count(kind.aliases.begin(), kind.aliases.end(), lower) > 0;
    if (is_alias || lower == kind.type || lower + "job" == kind.type || lower == lower_case(kind.name))
      return kind.type;
  }
  throw InputError(fmt::format("unknown type \"{}\"; {}", typed, suggest(typed, job_types())));
}

}  // namespace muster
