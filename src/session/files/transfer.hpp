#pragma once

// Copies out of a replica. Content is checked before it gets its name, so a cut transfer leaves nothing under that
// name.

#include <string>
#include <vector>

#include "process/agent_client.hpp"
#include "session/files/earlier_results.hpp"

namespace muster {

/// Each transfer holds a thread, and a window's worth of memory.
constexpr std::size_t transfers_at_once = 32;

/// Entries go by their paths below the folder that was asked for, such as `./out/link`.
struct Downloaded {
  /// Devices, and links that could lead outside.
  std::vector<std::string> left_out;
  /// The links that were made.
  std::vector<std::string> links;
  /// How long ago the newest of its files was written. It is unset if it has none.
  std::optional<Duration> age;
};

/// Copies the entries `names` of a folder, and follows no link. With one name, `local` is its copy, and with several it
/// is the folder that gets them. An existing folder is added to. The agent need not be trusted. Failures throw `Error`.
Task<Downloaded> download(AgentClient& agent, std::string folder, std::vector<std::string> names, std::string local,
                          MakeRoom make_room = {});
/// The content of one file.
Task<std::string> read_from(AgentClient& agent, std::string path);

/// The last step of a path, whether or not it ends in a slash.
std::string last_step(std::string path);

}  // namespace muster
