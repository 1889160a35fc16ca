#include "backend/kubernetes/concessions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "backend/kubernetes/agent_manifest.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {

/// The group that muster gives a notebook's volume.
constexpr int users_group = 100;

void for_each_container(JsonObject& spec, const std::function<void(JsonObject&)>& visit) {
  for (const char* group : {"initContainers", "containers"}) {
    if (!spec.contains(group) || !spec[group].is_array()) continue;
    for (Json& container : spec[group].get_array()) {
      if (container.is_object()) visit(container.get_object());
    }
  }
}

void give_security_defaults(JsonObject& holder, Json defaults) {
  if (const Json& own = holder["securityContext"]; !own.is_null()) merge_overlay(defaults, own);
  holder["securityContext"] = std::move(defaults);
}

void keep_to_range(JsonObject& spec, std::optional<std::int64_t> user) {
  give_security_defaults(spec, JsonObject{{"runAsUser", unprivileged_user}});
  JsonObject* security = spec["securityContext"].if_object();
  if (security == nullptr) return;
  if (const Json* own = security->if_contains("runAsUser"); own != nullptr && *own == unprivileged_user)
    user ? void((*security)["runAsUser"] = *user) : void(security->erase("runAsUser"));
  const Json* group = security->if_contains("fsGroup");
  if (group != nullptr && (*group == unprivileged_user || *group == users_group)) security->erase("fsGroup");
}

void keep_to_bounds(JsonObject& container, const std::string& resource, const Concessions::Bounds& bounds) {
  const Json own = container["resources"];
  const std::optional<long double> request = parse_quantity(Field(own)["requests"][resource].text());
  const std::optional<long double> limit = parse_quantity(Field(own)["limits"][resource].text());
  if (!request || !limit) return;
  const long double most = std::min(std::max(*limit, bounds.least), bounds.most.value_or(HUGE_VALL));
  const long double least = std::min(most, std::max({*request, bounds.least, most / bounds.ratio.value_or(HUGE_VALL)}));
  const auto amount = [&](long double value) {
    // The margin forgives the rounding of what was a whole number of thousandths.
    const auto whole = static_cast<std::int64_t>(std::ceil((value * (resource == "cpu" ? 1000 : 1)) - 1e-6L));
    return json_object({{resource, fmt::format("{}{}", whole, resource == "cpu" ? "m" : "")}});
  };
  merge_overlay(container["resources"], JsonObject{{"requests", amount(least)}, {"limits", amount(most)}});
}

/// A LimitRange lists its complaints, as in `minimum cpu usage per Container is 100m, but request is 10m` and `cpu max
/// limit to request ratio per Container is 4, but provided ratio is 100.000000`.
void read_bounds(const std::string& said, std::map<std::string, Concessions::Bounds>& all) {
  const auto amount_after = [&](const std::string& words) -> std::optional<long double> {
    const std::string phrase = words + " per Container is ";
    const std::size_t at = said.find(phrase);
    if (at == std::string::npos) return std::nullopt;
    const std::string rest = said.substr(at + phrase.size());
    return parse_quantity(rest.substr(0, rest.find(',')));
  };
  for (const std::string resource : {"cpu", "memory"}) {
    if (const auto least = amount_after("minimum " + resource + " usage")) all[resource].least = *least;
    if (const auto most = amount_after("maximum " + resource + " usage")) all[resource].most = most;
    if (const auto ratio = amount_after(resource + " max limit to request ratio"); ratio >= 1)
      all[resource].ratio = ratio;
  }
}

}  // namespace

void restrict_pod(JsonObject& spec) {
  give_security_defaults(spec, JsonObject{{"runAsNonRoot", true},
                                          {"runAsUser", unprivileged_user},
                                          {"seccompProfile", json_object({{"type", "RuntimeDefault"}})}});
  for_each_container(spec, [](JsonObject& container) {
    give_security_defaults(container, JsonObject{{"allowPrivilegeEscalation", false},
                                                 {"capabilities", JsonObject{{"drop", json_array({"ALL"})}}}});
  });
}

std::string Concessions::learn_from(const kube::ApiError& refusal) {
  const std::string said = refusal.what();
  leaves_owner_unblocked = leaves_owner_unblocked || contains(said, "cannot set blockOwnerDeletion");
  read_bounds(said, bounds);
  if (contains(said, "violates PodSecurity \"restricted") && !std::exchange(is_restricted, true)) {
    return fmt::format("the namespace enforces the restricted Pod Security level, so pods run without privileges{}",
                       has_range ? "" : ", as user 65532 unless run_as_user is given");
  }
  if (!contains(said, "must be in the ranges") && !contains(said, "is not an allowed group")) {
    borrows_labels = borrows_labels || refusal.is_by_policy();
    return "";
  }
  constexpr std::string_view before_range = "must be in the ranges: [";
  if (const std::size_t at = said.find(before_range); at != std::string::npos) {
    const std::string range = said.substr(at + before_range.size());
    user = parse_integer(range.substr(0, range.find(',')));
  }
  if (std::exchange(has_range, true)) return "";
  return fmt::format("the namespace allows only a range of users, so pods run as {} unless they name a user",
                     user ? fmt::format("user {}", *user) : "the one that it chooses");
}

JsonObject Concessions::applied_to(JsonObject object) const {
  JsonObject& metadata = object["metadata"].as_object();
  if (leaves_owner_unblocked && metadata.contains("ownerReferences")) {
    for (Json& owner : metadata["ownerReferences"].as_array()) owner.as_object().erase("blockOwnerDeletion");
  }
  JsonObject* pod = object.at("kind") == "Pod" ? &object : nullptr;
  if (Json* spec = object.if_contains("spec"); spec != nullptr && Field(*spec)["template"]["spec"].exists())
    pod = &spec->at("template").as_object();
  if (pod == nullptr) return object;

  const Json* own = pod->if_contains("metadata");
  const std::string helper = own == nullptr ? "" : Field(*own)["annotations"][helper_annotation].text();
  if (borrows_labels && !helper.empty()) {
    Json labels = parse_json(helper).value_or(JsonObject());
    merge_overlay(labels, json_object(Field(*own)["labels"].text_map()));
    (*pod)["metadata"].as_object()["labels"] = std::move(labels);
  }
  JsonObject& spec = (*pod)["spec"].as_object();
  if (is_restricted) restrict_pod(spec);
  if (has_range) keep_to_range(spec, user);
  for_each_container(spec, [&](JsonObject& container) {
    if (helper.empty() && container["name"] != keeper_container) return;
    for (const auto& [resource, its_bounds] : bounds) keep_to_bounds(container, resource, its_bounds);
  });
  return object;
}

}  // namespace muster
