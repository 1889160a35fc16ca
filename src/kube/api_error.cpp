#include "kube/api_error.hpp"

#include <fmt/core.h>

#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster::kube {

ApiError ApiError::from_reply(int status, const std::string& body) {
  const Json parsed = parse_json(body).value_or(nullptr);
  const Field reply(parsed);
  std::string message = reply["message"].text();
  if (message.empty()) message = fmt::format("the server answered {}: {}", status, trim(body).substr(0, 300));
  if (status == 401) message = "the API server did not accept the credentials (401 Unauthorized)";
  ApiError error(message);
  error.status = status;
  error.reason = reply["reason"].text();
  error.resource = reply["details"]["kind"].text();
  return error;
}

bool ApiError::is_denied() const { return status == 403 && contains(what(), " cannot ") && contains(what(), "User "); }

bool ApiError::is_by_policy() const {
  return contains(what(), "denied the request") || contains(what(), "denied request");
}

bool ApiError::is_passing() const {
  if (status == 409) return resource == "resourcequotas";
  // A new namespace lacks its service account, and a new quota its count, for a moment.
  if (status == 403)
    return contains(what(), "status unknown for quota") || contains(what(), "serviceaccount \"default\" not found");
  return status == 429 || (status >= 500 && status != 501);
}

std::string ApiError::hint() const {
  const auto says = [this](std::string_view words) { return contains(what(), words); };
  if (status == 401) return "log in again, or check the user in the kubeconfig";
  if (is_denied())
    return "`muster doctor` lists the missing rights, and `muster doctor --role` prints a Role that has them";
  if (says("exceeded quota")) return "ask for less, or free some quota; `kubectl describe resourcequota` shows its use";
  if (says("failed quota")) return "this namespace's quota needs `resources` on every container";
  if (says("violates PodSecurity"))
    return "remove what the namespace's Pod Security level forbids, or use another namespace";
  if (says("must be in the ranges") || says("is not an allowed group"))
    return "leave the user and the group to the cluster, or name ones from the namespace's range";
  if (says("usage per ") || says("limit to request ratio"))
    return "bring `resources`, or --cpu and --memory, within what `kubectl describe limitrange` shows";
  if (says("serviceaccount \"") && says("not found")) return "create the service account, or correct its name";
  if (says("no PriorityClass")) return "choose one of those that `kubectl get priorityclasses` lists";
  if (is_by_policy() || says("failed calling webhook")) {
    return "an admission rule of the cluster refused it; give the job what that asks for, such as labels (--label) or "
           "resources (--cpu, --memory), or ask the cluster's administrator";
  }
  if (status == 404 && resource == "namespaces") return "create the namespace, or choose another with -n";
  return "";
}

Cause cause_of(const std::exception& error, Code otherwise) {
  if (const auto* caused = dynamic_cast<const CausedError*>(&error)) return caused->cause;
  const auto* refusal = dynamic_cast<const ApiError*>(&error);
  return {.code = dynamic_cast<const NameTaken*>(&error) != nullptr ? Code::name_taken : otherwise,
          .message = error.what(),
          .hint = refusal == nullptr ? "" : refusal->hint()};
}

}  // namespace muster::kube
