#pragma once

// Copies through any launcher. The far side needs sh, head, tee, sha256sum and, for folders and downloads, tar.
// Content is checked before it gets its name, so a cut transfer leaves nothing under that name. Failures throw `Error`.

#include <string>
#include <vector>

#include "process/process.hpp"
#include "session/files/archive.hpp"

namespace muster {

/// Each transfer holds a connection and a thread.
constexpr std::size_t transfers_at_once = 32;

/// If `remote` is an existing folder and `name_inside` is given, the package goes into it under that name.
Task<> upload(Launcher& launcher, Package package, std::string remote, std::string name_inside = "");
/// Copies the entries `names` of a folder, and follows no link. With one name, `local` is its copy, and with several it
/// is the folder that gets them.
Task<Unpacked> download(Launcher& launcher, std::string folder, std::vector<std::string> names, std::string local);

/// The last step of a path, whether or not it ends in a slash.
std::string last_step(std::string path);

}  // namespace muster
