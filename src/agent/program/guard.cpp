// The guard is a tiny parent process for one supervised program. As a subreaper, it stays the ancestor of every process
// that the program starts, even one that calls setsid. It exits when they are all gone, and kills them when its owner's
// end of the socket closes. It uses only the C library, so it starts fast and stays small.

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "agent/child/guard_protocol.hpp"
#include "agent/program/modes.hpp"

namespace muster::agent {
namespace {
using namespace guard;

void report(Report::Kind kind, int value, long peak_memory = 0) {
  const Report message{kind, value, static_cast<unsigned>(peak_memory)};
  send(control_fd, &message, sizeof(message), MSG_NOSIGNAL);
}

struct Kinship {
  pid_t parent = 0;
  pid_t group = 0;
};

Kinship kinship_of(pid_t pid) {
  std::array<char, 256> text{};
  snprintf(text.data(), text.size(), "/proc/%d/stat", pid);
  const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  text.fill('\0');
  const ssize_t size = read(file, text.data(), text.size() - 1);
  close(file);
  // The line is "pid (name) state parent group ...", and the name may hold anything.
  char* field = size > 0 ? strrchr(text.data(), ')') : nullptr;
  if (field == nullptr) return {};
  const auto parent = static_cast<pid_t>(strtol(field + 3, &field, 10));
  return {parent, static_cast<pid_t>(strtol(field, nullptr, 10))};
}

/// Whether /proc shows the same process IDs that this process sees. It does not in a PID namespace that kept its
/// parent's mount of /proc.
bool proc_is_ours() {
  std::array<char, 32> self{};
  return readlink("/proc/self", self.data(), self.size() - 1) > 0 && strtol(self.data(), nullptr, 10) == getpid();
}

/// Signals each descendant once. `group` is the program's process group, or 0 once that number may have been reused.
void signal_descendants(int number, pid_t group) {
  if (group != 0) kill(-group, number);
  DIR* processes = proc_is_ours() ? opendir("/proc") : nullptr;
  if (processes == nullptr) return;
  const pid_t self = getpid();
  while (const dirent* entry = readdir(processes)) {
    const auto pid = static_cast<pid_t>(strtol(entry->d_name, nullptr, 10));
    if (pid <= 1) continue;
    const Kinship kin = kinship_of(pid);
    pid_t ancestor = kin.parent;
    while (ancestor > 1 && ancestor != self) ancestor = kinship_of(ancestor).parent;
    if (ancestor == self && kin.group != group) kill(pid, number);
  }
  closedir(processes);
}

[[noreturn]] void become_program(pid_t guard, int failures) {
  const auto fail = [failures](Report::Kind kind) {
    const Report message{kind, errno};
    _exit(write(failures, &message, sizeof(message)) < 0 ? 126 : 127);
  };
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != guard) _exit(126);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  struct stat request{};
  fstat(request_fd, &request);
  void* mapped = mmap(nullptr, request.st_size, PROT_READ, MAP_PRIVATE, request_fd, 0);
  auto** strings = static_cast<char**>(calloc(request.st_size + 2, sizeof(char*)));
  if (mapped == MAP_FAILED || strings == nullptr) fail(Report::not_run);
  const auto after = [](char* text) { return text + strlen(text) + 1; };
  char* const folder = static_cast<char*>(mapped);
  const long arguments = strtol(after(folder), nullptr, 10);
  long count = 0;
  for (char* text = after(after(folder)); text < folder + request.st_size; text = after(text)) {
    strings[count++] = text;
    if (count == arguments) ++count;
  }
  if (*folder != '\0' && chdir(folder) != 0) fail(Report::bad_folder);
  environ = strings + arguments + 1;  // The program is looked up on its own PATH.
  execvp(strings[0], strings);
  fail(Report::not_run);
  _exit(127);
}

/// Returns the program's process ID, or 0 if it could not start.
pid_t start_program() {
  std::array<int, 2> failures{};
  const pid_t guard = getpid();
  const pid_t program = pipe2(failures.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (program == 0) become_program(guard, failures[1]);
  Report failure{Report::not_run, errno};
  if (program > 0) close(failures[1]);
  if (program < 0 || read(failures[0], &failure, sizeof(failure)) > 0) {
    report(failure.kind, failure.value);
    return 0;
  }
  report(Report::started, program);
  return program;
}

void watch_over(pid_t program, int child_signals) {
  std::array<pollfd, 2> sources{{{child_signals, POLLIN, 0}, {control_fd, POLLIN, 0}}};
  bool killing = false;
  while (true) {
    int status = 0;
    rusage used{};
    for (pid_t ended = 0; (ended = wait4(-1, &status, WNOHANG, &used)) != 0;) {
      if (ended < 0) return;
      if (ended != program) continue;
      report(Report::ended, status, used.ru_maxrss);
      program = 0;
    }
    // A process may fork while the list is read, so killing is repeated until no child is left.
    if (killing) signal_descendants(SIGKILL, program);
    poll(sources.data(), sources.size(), killing ? 100 : -1);
    signalfd_siginfo ignored{};
    while (read(child_signals, &ignored, sizeof(ignored)) > 0) continue;
    if (sources[1].revents == 0) continue;
    int number = 0;
    if (read(control_fd, &number, sizeof(number)) <= 0) sources[1].fd = -1;
    killing = killing || number == 0 || number == SIGKILL;
    if (!killing && number > 0) signal_descendants(number, program);
    if (number < 0 && program != 0) kill(program, -number);
  }
}

}  // namespace

pid_t fork_guard(const std::array<Fd, 5>& descriptors) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = fork();
  if (pid == 0) {
    setsid();
    for (int number = 0; const Fd& fd : descriptors) dup2(fd.get(), number++);
    _exit(be_guard());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) throw_errno("cannot start a process");
  return pid;
}

int be_guard() {
  prctl(PR_SET_NAME, "guard");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  closefrom(request_fd + 1);
  fcntl(control_fd, F_SETFD, FD_CLOEXEC);
  fcntl(request_fd, F_SETFD, FD_CLOEXEC);
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  const int child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);

  const pid_t program = start_program();
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, request_fd}) close(fd);
  watch_over(program, child_signals);
  return 0;
}

}  // namespace muster::agent
