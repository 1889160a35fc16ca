#include "agent/inspect/python.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "agent/inspect/processes.hpp"
#include "agent/inspect/sitecustomize_py.hpp"
#include "runtime/file.hpp"

namespace muster::agent {
namespace {

constexpr std::size_t longest_answer = 256 << 10;
constexpr int most_looks = 250;
constexpr useconds_t look_interval = 4000;

/// Whether the signal is in one of the sets of /proc/PID/status.
bool has_signal(pid_t pid, const char* set) {
  return (number_after(read_kernel_file(proc_path(pid, "status")), set, 16) >> (SIGURG - 1) & 1) != 0;
}

Fd answer_file_of(pid_t pid) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(proc_path(pid, "fd").c_str()), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    std::array<char, 512> target{};
    ::readlinkat(::dirfd(folder.get()), entry->d_name, target.data(), target.size() - 1);
    const std::string_view name(target.data());
    if (name.find("muster-stacks") != std::string_view::npos && name.ends_with("(deleted)"))
      return Fd(::openat(::dirfd(folder.get()), entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  }
  return {};
}

/// The main thread comes last, so an answer that is too long loses its first threads. A note stands in their place.
std::string answer_between(int file, std::size_t start, std::size_t end) {
  if (end <= start + longest_answer) return read_at(file, start, longest_answer);
  std::string text = read_at(file, end - longest_answer, longest_answer);
  return text.replace(0, text.find("\n\n"),
                      "Threads\n  [muster: more threads are left out, since the stacks take over 256 KiB]");
}

}  // namespace

bool write_python_hook(const std::string& folder) {
  const std::string path = folder + "/sitecustomize.py";
  ::mkdir(folder.c_str(), 0755);
  try {
    replace_file(path, sitecustomize_py);
  } catch (const Error&) {
    return false;
  }
  return ::chmod(path.c_str(), 0644) == 0;
}

void add_python_hook(Program& program, const std::string& folder) {
  // PYTHONPATH has no way to write a colon.
  if (folder.empty() || folder.find(':') != std::string::npos) return;
  std::string& path = program.env.emplace("PYTHONPATH", environment_value("PYTHONPATH")).first->second;
  path = path.empty() ? folder : folder + ":" + path;
}

void read_python_stacks(std::vector<ProcessView>& processes) {
  struct Asked {
    ProcessView* process;
    Fd file;
    std::size_t start;
    std::size_t end = start;
  };
  std::vector<Asked> waiting;
  for (ProcessView& process : processes) {
    Fd file = process.state != "T" && has_signal(process.pid, "SigCgt:") ? answer_file_of(process.pid) : Fd();
    const off_t start = ::lseek(file.get(), 0, SEEK_END);
    if (start >= 0 && ::kill(process.pid, SIGURG) == 0)
      waiting.push_back({&process, std::move(file), static_cast<std::size_t>(start)});
  }
  // An answer has no mark at its end. But the signal is blocked while its handler runs.
  const auto has_answered = [](Asked& asked) {
    const bool is_writing = has_signal(asked.process->pid, "SigBlk:");
    const std::size_t before = std::exchange(asked.end, std::max<off_t>(::lseek(asked.file.get(), 0, SEEK_END), 0));
    asked.process->python_stacks = answer_between(asked.file.get(), asked.start, asked.end);
    return !is_writing && before > asked.start && asked.end == before;
  };
  for (int look = 0; look < most_looks && !waiting.empty(); ++look) {
    ::usleep(look_interval);
    std::erase_if(waiting, has_answered);
  }
}

}  // namespace muster::agent
