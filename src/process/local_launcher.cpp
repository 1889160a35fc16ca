#include "process/local_launcher.hpp"

#include <spawn.h>

#include "agent/child/child.hpp"
#include "agent/inspect/inspect.hpp"
#include "agent/inspect/python.hpp"
#include "process/agent_files.hpp"
#include "runtime/at_exit.hpp"

namespace muster {
namespace {

/// muster may be large and have many threads, so it does not fork as an agent does.
pid_t spawn_guard(const std::array<Fd, 5>& descriptors) {
  const std::string path = own_agent_path();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; const Fd& fd : descriptors) posix_spawn_file_actions_adddup2(&actions, fd.get(), number++);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &all);
  // The guard gets its own POSIX session, so it survives a KILL that is sent to muster's process group.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  std::string name = "agent";
  std::string mode = "guard";
  const std::array<char*, 3> argv{name.data(), mode.data(), nullptr};
  // The process's number in the path would not let the new process in, if this one may not be traced.
  const std::string own_path = path.starts_with("/proc/") ? "/proc/self" + path.substr(path.rfind("/fd/")) : path;
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, own_path.c_str(), &actions, &attributes, argv.data(), &argv.back());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw Error("cannot start muster's agent from " + own_path + ": " + errno_text(error));
  return pid;
}

}  // namespace

Task<Exit> LocalLauncher::run(Command command, ProcessIo io) {
  co_await yield();  // Nothing is started for a cancelled caller.
  command.env.insert(env_.begin(), env_.end());
  if (command.workdir.empty()) command.workdir = workdir_;
  agent::Program program = to_program(command);
  if (!command.name.empty()) agent::add_python_hook(program, python_hook);
  agent::Child child(std::move(program), {io.output, io.input, io.started, io.inherit_input}, spawn_guard);
  if (!command.name.empty()) guards_[child.guard()] = command.name;
  const AtExit forget([&] {
    if (io.measured) io.measured(child.ending().peak_memory);
    guards_.erase(child.guard());
    changed.notify();
  });
  co_await child.run();
  co_return to_exit(child.ending(), command.argv.at(0), command.workdir);
}

Task<agent::Inspection> LocalLauncher::inspect(agent::Inspect wanted) const {
  return agent::inspect({.guards = guards_, .spawn = spawn_guard}, wanted);
}

}  // namespace muster
