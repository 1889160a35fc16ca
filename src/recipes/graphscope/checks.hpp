// Readers for the settings that GraphScope 0.13 and 0.29 share. They throw an `InputError` that starts with `key`.
#pragma once

#include "recipes/graphscope/settings.hpp"

namespace muster::graphscope {

[[noreturn]] void refuse_setting(const std::string& key, const std::string& message);

std::string checked_id(const std::string& key, const std::string& id);
int verbosity_of(const std::string& key, const std::string& level, Era era);
std::vector<std::string> etcd_urls_of(const std::string& key, const std::string& addresses);
void require_this_machine(const std::string& key, const std::vector<std::string>& hosts);
/// Fills in `volumes` and `mounts`.
void read_volumes(const std::string& key, const std::string& json, Settings& settings);

}  // namespace muster::graphscope
