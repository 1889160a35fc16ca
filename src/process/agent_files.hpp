#pragma once

// The agent's executables are part of the library, so that there is no second file to install.

#include <string>
#include <string_view>

namespace muster {

/// Writes the agent for this machine as a program that only this user can run. It blocks.
void write_own_agent(const std::string& path);
/// A path to that agent, which holds for the processes of this user for as long as this lives. It lies in /proc. Where
/// that is not mounted, as in a chroot, the first call blocks to write a copy into the state folder.
std::string own_agent_path();

/// An architecture by the name that Kubernetes has for it. Takes that name too, and the one from `uname -m`.
std::string architecture_named(std::string_view name);
std::string own_architecture();
/// The file that goes into a pod. It is empty if this build has none for that architecture.
std::string_view packed_agent(std::string_view architecture);

}  // namespace muster
