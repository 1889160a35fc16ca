#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace muster {

/// The value of a non-negative Kubernetes quantity such as `100m` or `1.5Gi`.
std::optional<long double> parse_quantity(std::string_view text);

/// Bytes as a short quantity, such as `312Mi` or `1.5Gi`.
std::string format_bytes(std::uint64_t bytes);

/// Says what is wrong with `text` as an amount of `resource`, and how to fix it. The result is empty if it is valid.
std::string quantity_problem(std::string_view resource, std::string_view text);

/// The sum of the amounts of all GPU resources, such as `nvidia.com/gpu` and `amd.com/gpu`.
std::int64_t count_gpus(const std::map<std::string, std::string>& amounts);

}  // namespace muster
