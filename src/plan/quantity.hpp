#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace muster {

/// The value of a non-negative Kubernetes quantity such as `100m` or `1.5Gi`.
std::optional<long double> parse_quantity(std::string_view text);

/// What is wrong with `text` as an amount of `resource`, with the fix; empty if nothing is.
std::string quantity_problem(std::string_view resource, std::string_view text);

}  // namespace muster
