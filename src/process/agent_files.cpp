#include "process/agent_files.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include "agent/child/guard.hpp"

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

std::string own_agent_path() {
  static const Fd file = agent::memory_file({muster_own_agent_begin, muster_own_agent_end}, true);
  // /proc may belong to another PID namespace, in which this process has another number.
  std::string self(32, '\0');
  self.resize(std::max<ssize_t>(0, ::readlink("/proc/self", self.data(), self.size())));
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
