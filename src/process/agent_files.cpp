#include "process/agent_files.hpp"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/child/guard.hpp"
#include "agent/protocol/checksum.hpp"
#include "runtime/text.hpp"
#include "store/runs.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays, bugprone-macro-parentheses)
#define MUSTER_EMBED(name, directive)                                \
  asm(".pushsection .rodata\n" #name "_begin: " directive "\n" #name \
      "_end:\n"                                                      \
      ".popsection\n");                                              \
  extern "C" const char name##_begin[];                              \
  extern "C" const char name##_end[];
#define MUSTER_FILE(path) ".incbin \"" path "\""

MUSTER_EMBED(muster_own_agent, MUSTER_FILE(MUSTER_OWN_AGENT))
#ifdef MUSTER_AGENT_X86_64
MUSTER_EMBED(muster_agent_amd64, MUSTER_FILE(MUSTER_AGENT_X86_64))
#else
MUSTER_EMBED(muster_agent_amd64, "")
#endif
#ifdef MUSTER_AGENT_AARCH64
MUSTER_EMBED(muster_agent_arm64, MUSTER_FILE(MUSTER_AGENT_AARCH64))
#else
MUSTER_EMBED(muster_agent_arm64, "")
#endif
// NOLINTEND(modernize-avoid-c-arrays, bugprone-macro-parentheses)

namespace muster {

namespace {

std::string_view own_agent() { return {muster_own_agent_begin, muster_own_agent_end}; }

std::string save_agent() {
  const std::string folder = default_state_folder();
  std::string path = folder + "/agent-" + hex_encode(agent::Checksum::of(own_agent()));
  make_private_folder(folder);
  if (::access(path.c_str(), X_OK) != 0) write_own_agent(path);
  return path;
}

}  // namespace

void write_own_agent(const std::string& path) {
  const std::string draft = path + "." + random_token(8);
  replace_file(draft, own_agent());
  if (::chmod(draft.c_str(), 0700) != 0 || ::rename(draft.c_str(), path.c_str()) != 0)
    throw_errno("cannot write " + path);
}

std::string own_agent_path() {
  // /proc may belong to another PID namespace, in which this process has another number.
  std::string self(32, '\0');
  self.resize(std::max<ssize_t>(0, ::readlink("/proc/self", self.data(), self.size())));
  if (self.empty()) {
    static const std::string saved = save_agent();
    return saved;
  }
  static const Fd file = agent::memory_file(own_agent(), true);
  return "/proc/" + self + "/fd/" + std::to_string(file.get());
}

std::string architecture_named(std::string_view name) {
  if (name == "x86_64") return "amd64";
  return std::string(name == "aarch64" ? "arm64" : name);
}

std::string own_architecture() {
  utsname system{};
  ::uname(&system);
  return architecture_named(system.machine);
}

std::string_view packed_agent(std::string_view architecture) {
  if (architecture == "amd64") return {muster_agent_amd64_begin, muster_agent_amd64_end};
  if (architecture == "arm64") return {muster_agent_arm64_begin, muster_agent_arm64_end};
  return {};
}

}  // namespace muster
