#pragma once

// Parts of a plan as the fields of a pod, for the backend and for recipes that write standing objects.

#include "muster/plan.hpp"
#include "runtime/json.hpp"

namespace muster {

/// On a pod: the flag or key with which the user has set its main container's memory, for the hint when that runs out.
constexpr const char* memory_setting_annotation = "muster/memory-setting";

/// NCCL needs far more there than the 64 MiB that a container has by default.
constexpr const char* shared_memory_path = "/dev/shm";

JsonObject pod_volume(const Volume& volume);
JsonObject volume_mount(const Volume& volume);
/// A container's `env` list.
JsonArray env_list(const Labels& variables);
/// Keeps Kubernetes from expanding `$(NAME)` in a command or variable.
std::string escape_dollars(std::string_view text);
/// An `affinity`.
JsonObject avoid_nodes(const std::vector<std::string>& nodes);
/// The nodes' label that `node`, `rack` or `zone` stands for. A label's full key stands for itself, and any other word
/// gives nothing.
std::string topology_key(const std::string& domain);
constexpr const char* what_a_domain_is = "expected node, rack, zone, or a label of nodes such as example.com/block";
/// Whether the pods could not be spread over the one sort of domain while they are together in the other.
bool domains_conflict(const std::string& together, const std::string& spread);
constexpr const char* why_domains_conflict =
    "pods that are together there cannot be spread too; spread over a smaller domain";
/// The fields of a pod's spec that keep the pods with these labels within one domain, or spread them over the domains.
/// Either word may be empty.
JsonObject placement(const std::string& together, const std::string& spread, const Labels& peers);
/// A `lifecycle`.
JsonObject pre_stop_hook(const std::vector<std::string>& command);

}  // namespace muster
