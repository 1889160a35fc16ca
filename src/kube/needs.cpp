#include "kube/needs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kube/object.hpp"
#include "plan/quantity.hpp"

namespace muster::kube {
namespace {

bool tolerates(Field toleration, Field taint) {
  const auto fits = [&](const char* key) {
    return toleration[key].text().empty() || toleration[key].text() == taint[key].text();
  };
  return fits("key") && fits("effect") &&
         (toleration["operator"].text() == "Exists" || toleration["value"].text() == taint["value"].text());
}

bool holds(Field rule, const Labels& labels) {
  const std::string how = rule["operator"].text();
  const std::vector<std::string> values = rule["values"].texts();
  const auto found = labels.find(rule["key"].text());
  if (found == labels.end()) return how == "NotIn" || how == "DoesNotExist";
  if (how == "Gt" || how == "Lt") {
    const auto order = parse_integer(found->second) <=> parse_integer(values.empty() ? "" : values.front());
    return how == "Gt" ? order > 0 : order < 0;
  }
  return how == "Exists" || (how == (std::count(values.begin(), values.end(), found->second) > 0 ? "In" : "NotIn"));
}

bool meets_affinity(const Meta& node, Field spec) {
  const auto all_hold = [](Field rules, const Labels& labels) {
    const std::vector<Field> items = rules.items();
    return std::all_of(items.begin(), items.end(), [&](Field rule) { return holds(rule, labels); });
  };
  const std::vector<Field> terms =
      spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].items();
  return terms.empty() || std::any_of(terms.begin(), terms.end(), [&](Field term) {
           return all_hold(term["matchExpressions"], node.labels) &&
                  all_hold(term["matchFields"], {{"metadata.name", node.name}});
         });
}

}  // namespace

Amounts amounts_in(Field quantities) {
  Amounts amounts;
  for (const auto& [resource, text] : quantities.text_map()) amounts[resource] = parse_quantity(text).value_or(0);
  return amounts;
}

std::string format_amount(const std::string& resource, long double amount) {
  if (contains(resource, "memory") || contains(resource, "storage") || contains(resource, "hugepages"))
    return format_bytes(static_cast<std::uint64_t>(amount));
  return fmt::format("{:g}", static_cast<double>(amount));
}

Amounts total_of(Field spec, const char* side) {
  Amounts total = amounts_in(spec["overhead"]);
  Amounts largest_step;
  for (const char* group : {"containers", "initContainers"}) {
    for (const Field container : spec[group].items()) {
      const bool is_step = group == std::string_view("initContainers") && !container["restartPolicy"].exists();
      for (const auto& [resource, amount] : amounts_in(container["resources"][side])) {
        if (is_step) largest_step[resource] = std::max(largest_step[resource], amount);
        if (!is_step) total[resource] += amount;
      }
    }
  }
  for (const auto& [resource, amount] : largest_step) total[resource] = std::max(total[resource], amount);
  return total;
}

std::string scarce_resource(std::string_view message) {
  constexpr std::string_view word = "Insufficient ";
  // The scheduler lists them by their counts. One that has a slash, such as a GPU, is the likeliest to matter.
  std::string found = contains(message, "Too many pods") ? "pods" : "";
  for (std::size_t at = message.find(word); at != std::string_view::npos; at = message.find(word, at + 1)) {
    std::string_view resource = message.substr(at + word.size());
    resource = resource.substr(0, resource.find_first_of(", "));
    if (resource.ends_with('.')) resource.remove_suffix(1);
    if (found.empty() || contains(resource, "/")) found = resource;
  }
  return found;
}

std::string misfit_on(Field node, Field spec) {
  const Meta meta = meta_of(node);
  for (const auto& [key, value] : spec["nodeSelector"].text_map()) {
    if (!meta.labels.contains(key) || meta.label(key) != value) return fmt::format("no label {}={}", key, value);
  }
  if (!meets_affinity(meta, spec)) return "no match for the pod's node affinity";
  std::vector<Field> domains =
      spec["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].items();
  for (const Field rule : spec["topologySpreadConstraints"].items()) {
    if (rule["whenUnsatisfiable"].text() == "DoNotSchedule") domains.push_back(rule);
  }
  for (const Field rule : domains) {
    if (!meta.labels.contains(rule["topologyKey"].text())) return "no label " + rule["topologyKey"].text();
  }
  const std::vector<Field> tolerations = spec["tolerations"].items();
  for (const Field taint : node["spec"]["taints"].items()) {
    // Kubernetes' own taints tell of a passing state.
    if (taint["effect"].text() == "PreferNoSchedule" || taint["key"].text().starts_with("node.kubernetes.io/"))
      continue;
    if (std::none_of(tolerations.begin(), tolerations.end(), [&](Field each) { return tolerates(each, taint); }))
      return "the taint " + taint["key"].text();
  }
  Amounts room = amounts_in(node["status"]["allocatable"]);
  for (const auto& [resource, amount] : total_of(spec, "requests")) {
    if (amount > room[resource])
      return fmt::format("{}={}, where the pod asks for {}", resource, format_amount(resource, room[resource]),
                         format_amount(resource, amount));
  }
  return "";
}

std::string domain_shared_by(Field pod) {
  const Labels own = meta_of(pod).labels;
  for (const Field term :
       pod["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].items()) {
    const Labels wanted = term["labelSelector"]["matchLabels"].text_map();
    if (!wanted.empty() && std::includes(own.begin(), own.end(), wanted.begin(), wanted.end()))
      return term["topologyKey"].text();
  }
  return "";
}

bool some_domain_has(const JsonArray& nodes, const std::string& label, const Amounts& needed) {
  std::map<std::string, Amounts> domains;
  for (const Json& node : nodes) {
    const Meta meta = meta_of(node);
    if (!meta.labels.contains(label)) continue;
    for (const auto& [resource, amount] : amounts_in(Field(node)["status"]["allocatable"]))
      domains[meta.label(label)][resource] += amount;
  }
  return std::any_of(domains.begin(), domains.end(), [&](auto& domain) {
    return std::all_of(needed.begin(), needed.end(),
                       [&](const auto& need) { return need.second <= domain.second[need.first] + rounding_margin; });
  });
}

}  // namespace muster::kube
