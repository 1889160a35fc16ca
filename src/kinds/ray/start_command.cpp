#include "kinds/ray/start_command.hpp"

#include <fmt/core.h>

#include <cmath>

#include "plan/command_line.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {

std::string whole_amount(const Cursor& at) {
  const std::optional<long double> amount = parse_quantity(at.text());
  if (!amount) at.fail("this is not an amount");
  return fmt::format("{:.0f}", std::ceil(*amount));
}

/// The group's own `resources` and `labels` outrank its `rayStartParams`.
Labels given_params(const Cursor& group) {
  Labels params = group["rayStartParams"].text_map();
  JsonObject custom;
  for (const Cursor& entry : group["resources"].entries()) {
    const std::string name = lower_case(entry.key());
    if (name == "cpu" || name == "memory" || name.ends_with("gpu")) {
      params[name == "memory" ? name : (name == "cpu" ? "num-cpus" : "num-gpus")] = whole_amount(entry);
    } else {
      custom[entry.key()] = static_cast<double>(parse_quantity(entry.text()).value_or(0));
    }
  }
  if (!custom.empty()) params["resources"] = join_command({to_json_text(custom)});
  std::vector<std::string> labels;
  for (const auto& [key, value] : group["labels"].text_map()) labels.push_back(fmt::format("{}={}", key, value));
  if (!labels.empty()) params["labels"] = join_command({join(labels, ",")});
  return params;
}

Labels params_from_resources(const Cursor& resources) {
  Labels params;
  const Cursor limits = resources["limits"];
  if (const Cursor cpu = limits["cpu"] ? limits["cpu"] : resources["requests"]["cpu"])
    params["num-cpus"] = whole_amount(cpu);
  if (limits["memory"]) params["memory"] = whole_amount(limits["memory"]);
  params["num-gpus"] = std::to_string(count_gpus(limits.text_map()));
  std::erase_if(params, [](const auto& entry) { return entry.second == "0"; });
  return params;
}

}  // namespace

Value ray_start_command(const Cursor& group, bool is_head, Variables params, bool local) {
  const Cursor container = first_container(group["template"]);
  for (const auto& [key, value] : given_params(group)) {
    if (!local || !params.contains(key)) params[key] = value;
  }
  for (const auto& [key, value] : params_from_resources(container["resources"])) params.emplace(key, value);
  params["block"] = "true";
  std::vector<Value> words{is_head ? "ray start --head" : "ray start"};
  for (const auto& [key, value] : params) {
    const std::string word = value.references().empty() ? lower_case(value.evaluate({})) : "";
    const bool takes_a_value = key == "log-color" || key == "include-dashboard" || key == "include-log-monitor";
    if (takes_a_value || (word != "true" && word != "false")) {
      words.push_back(Value::join({"--" + key, value}, "="));
    } else if (word == "true") {
      words.emplace_back("--" + key);
    }
  }
  return Value::join(std::move(words), " ");
}

}  // namespace muster
