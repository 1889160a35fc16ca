#pragma once

// What a pod asks of a node. No I/O.

#include <map>
#include <string>

#include "runtime/json.hpp"

namespace muster::kube {

/// By resource, in cores, bytes or pieces.
using Amounts = std::map<std::string, long double>;
/// It forgives rounding, as between three times 100m and 300m.
constexpr long double rounding_margin = 1e-9L;

Amounts amounts_in(Field quantities);
/// An amount as people write it, such as `1.5` or `4Gi`.
std::string format_amount(const std::string& resource, long double amount);
/// The `requests` or `limits` of a stored pod's spec as a whole, as the scheduler and quotas count them.
Amounts total_of(Field spec, const char* side);
/// The resource that the scheduler's message says is short, or `pods`. It is empty if room is not the problem.
std::string scarce_resource(std::string_view message);
/// Why the pod could not run on this node even if that were empty. It is empty if it could.
std::string misfit_on(Field node, Field spec);
/// The label of nodes whose value all pods like this one must share. It is empty if they need not be together.
std::string domain_shared_by(Field pod);
/// Whether the nodes that share one value of this label would have that much, if they were empty.
bool some_domain_has(const JsonArray& nodes, const std::string& label, const Amounts& needed);

}  // namespace muster::kube
