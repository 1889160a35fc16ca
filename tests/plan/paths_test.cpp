#include "plan/paths.hpp"

#include "support/support.hpp"

namespace muster {
namespace {

Texts names_of(const Texts& texts) {
  std::vector<KeptPath> paths;
  for (const std::string& text : texts) paths.push_back(KeptPath::of(text));
  tell_apart(paths);
  Texts names;
  for (const KeptPath& path : paths) names.push_back(path.name());
  return names;
}

}  // namespace

TEST_CASE("paths keep only the folders that tell them apart") {
  CHECK(names_of({"out/model.pt", "./logs/"}) == Texts{"model.pt", "logs"});
  CHECK(names_of({"train/m.json", "eval/m.json", "out/model.pt"}) == Texts{"train/m.json", "eval/m.json", "model.pt"});
  CHECK(names_of({"/a/x/m", "/b/x/m"}) == Texts{"a/x/m", "b/x/m"});
  CHECK(names_of({"m", "eval/m"}) == Texts{"m", "eval/m"});
}

TEST_CASE("a folder that is kept does not land in another path's place") {
  CHECK(names_of({"a/m", "b/m", "old/a"}) == Texts{"a/m", "b/m", "old/a"});
}

}  // namespace muster
