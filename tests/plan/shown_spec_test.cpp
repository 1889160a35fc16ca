#include "plan/document.hpp"
#include "plan/secrets.hpp"
#include "support/dice.hpp"

namespace muster {

TEST_CASE("a spec's scripts come back from its YAML as they were") {
  for_all([](Dice& dice) {
    const std::string text = dice.text_of({"a", "b: c", " ", "\n", "\n", "#", "- ", "---", "\t", "é", "|"}, 8) + "z\n";
    const Json spec = JsonObject{{"command", json_array({text, "x"})}, {"last", text}};
    CHECK(to_json(parse_document(to_yaml(spec), "spec")) == spec);
  });
}

TEST_CASE("a spec keeps a language model's settings, and hides tokens that are secrets") {
  const Json words = json_array({"MAX_TOKENS=5", "TOKENIZERS_PARALLELISM=false", "--max-new-tokens=7", "HF_TOKEN=a"});
  const Json shown = without_secrets(words);
  CHECK(join(Field(shown).texts(), " ") ==
        "MAX_TOKENS=5 TOKENIZERS_PARALLELISM=false --max-new-tokens=7 HF_TOKEN=(hidden)");
}

}  // namespace muster
