#include "muster/plan.hpp"
#include "plan/quantity.hpp"
#include "plan/template.hpp"
#include "support/support.hpp"

namespace muster {
namespace {

std::string refusal_of(const std::string& text) {
  try {
    parse_plan(text, "s.yaml");
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

std::string spelled(const Value& value) { return value.evaluate(to_template); }

}  // namespace

TEST_CASE("a session file's defaults") {
  const Plan plan = parse_plan("name: a\nroles: {w: {resources: {cpu: 1, gpu: 2, limits: {cpu: 3}}}}", "s.yaml");
  const RoleSpec& role = plan.roles.at(0);
  CHECK(role.replicas == 1);
  CHECK(role.restart.when == Restart::When::never);
  CHECK(role.restart.limit == 3);
  CHECK(role.main.resources.requests == Labels{{"cpu", "1"}, {"nvidia.com/gpu", "2"}});
  CHECK(role.main.resources.limits == Labels{{"cpu", "3"}, {"nvidia.com/gpu", "2"}});
}

TEST_CASE("scalars reach the program as typed, in YAML and in JSON") {
  const Plan yaml = parse_plan("name: a\ntasks: {t: {command: [x, 010, 1.10, no, $HOME, \"{{'{{'}}.Name}}\"]}}", "s");
  Texts words;
  for (const Value& word : yaml.tasks.at(0).command) words.push_back(spelled(word));
  CHECK(words == Texts{"x", "010", "1.10", "no", "$HOME", "{{.Name}}"});
  const Plan json = parse_plan(R"({"name": "a", "tasks": {"t": {"command": ["\ud83d\ude00"]}}})", "s");
  CHECK(spelled(json.tasks.at(0).command.at(0)) == "\U0001F600");
}

TEST_CASE("any kind of line break is read") {
  CHECK(parse_plan("# note\rname: a\r\nroles:\r  w: {}\n", "s").origins.at("roles.w") == "s:4");
}

TEST_CASE("anchors and merge keys are expanded") {
  const Plan plan =
      parse_plan("name: a\nroles:\n  x: &base {image: i, replicas: 2}\n  y: {<<: *base, replicas: 3}", "s");
  CHECK(plan.roles.at(1).main.image == "i");
  CHECK(plan.roles.at(1).replicas == 3);
}

TEST_CASE("a bad session file is refused with its line, its key and the fix") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"  w:\n    replcas: 2", R"(s.yaml:4: roles.w.replcas: unknown key "replcas"; did you mean "replicas"?)"},
      {"  w:\n    replicas: two", R"(s.yaml:4: roles.w.replicas: expected a whole number, not "two")"},
      {"  w:\n    replicas: 0", "s.yaml:4: roles.w.replicas: 0 is not between"},
      {"  w:\n    command: echo hi", "s.yaml:4: roles.w.command: expected a list"},
      {"  w:\n    restart: on_failure", R"(did you mean "on-failure"?)"},
      {"  w:\n    after: [stor]\n  store: {}", R"(s.yaml:4: roles.w.after: unknown role or task "stor"; did you)"},
      {"  w: {after: [v]}\n  v: {after: [w]}", "these wait for each other: w -> v -> w"},
      {"  w:\n    resources: {memory: 2GB}", "write 2Gi"},
      {"  w:\n    resources: {requests: {cpu: 2}, limits: {cpu: 1}}", "above its limit"},
      {"  w:\n    command: ['{{indx}}']",
       R"(s.yaml:4: roles.w.command.0: unknown name {{indx}}; did you mean "index"?)"},
      {"  w:\n    command: ['{{port.http}}']", R"(w has no port "http")"},
      {"  w:\n    ready: {tcp: http}", R"(unknown port name "http")"},
      {"  w: {}\n  w: {}", R"(s.yaml:4: duplicate key "w", first on line 3)"},
      {"  w: {}\ntasks: {w: {command: [x]}}", "is used twice"},
      {"  w: {replicas: 2}\n  w-1: {}", "is also the name of a replica of w"},
      {"  W_: {}", "is not a valid name"},
      {"  w: {}\nuntil: w", "s.yaml:4: until: w has no command"},
      {"  w:\n    collect: [../x]", "must name something in the workspace"},
      {"  w:\n    labels: {muster/session: b}", "are muster's own"},
      {"\tw: {}", "s.yaml:3: YAML does not allow tabs"},
      {"  w: {}\n---\nname: b", "a second document"},
      {"  w: " + std::string(200, '['), "deeper than the limit"},
  };
  for (const auto& [roles, expected] : cases) {
    const std::string refusal = refusal_of("name: a\nroles:\n" + roles);
    CHECK_MESSAGE(refusal.find(expected) != std::string::npos, refusal);
  }
}

TEST_CASE("late-bound values can be joined, and wrapped in JSON and base64") {
  const Value joined = Value::join({"a\"", Reference{Reference::Kind::index}}, ",");
  const auto seven = [](const Reference&) { return "7"; };
  CHECK(Value::json_string(joined).evaluate(seven) == R"("a\",7")");
  CHECK(Value::base64(joined).evaluate(seven) == "YSIsNw==");
  CHECK(spelled(parse_template("x{{ store-1.address.http }}y")) == "x{{store-1.address.http}}y");
}

TEST_CASE("quantities have Kubernetes' values") {
  CHECK(parse_quantity("1.5Ki") == 1536);
  CHECK(parse_quantity("2e3") == 2000);
  CHECK(parse_quantity("3k") == 3000);
  for (const char* bad : {"", "Mi", "1K", "-1", "1.2.3"}) CHECK_FALSE(parse_quantity(bad));
}

}  // namespace muster
