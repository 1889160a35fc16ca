#include "agent/inspect/processes.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "runtime/file.hpp"

namespace muster::agent {
namespace {

constexpr std::size_t longest_command = 300;

bool are_one_file(const std::string& first, const std::string& second) {
  struct stat a{};
  struct stat b{};
  return ::stat(first.c_str(), &a) == 0 && ::stat(second.c_str(), &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

/// Its `pid` is 0 if it has gone.
Process read_process(pid_t pid) {
  std::string text = read_kernel_file(proc_path(pid, "stat"));
  // The name, in brackets, may hold anything. After it come the state, and then numbers, from the 4th field on.
  const std::size_t name_end = text.rfind(") ");
  if (name_end == std::string::npos || name_end + 3 >= text.size()) return {};
  std::array<std::uint64_t, 25> fields{};
  char* next = &text[name_end + 3];
  for (std::size_t number = 4; number < fields.size(); ++number) fields.at(number) = std::strtoull(next, &next, 10);
  return {.pid = pid,
          .parent = static_cast<pid_t>(fields[4]),
          .state = text[name_end + 2],
          .cpu_microseconds = (fields[14] + fields[15] + fields[16] + fields[17]) * 1'000'000 / ::sysconf(_SC_CLK_TCK),
          .memory = fields[24] * ::sysconf(_SC_PAGESIZE)};
}

std::string rank_in(const std::string& variables) {
  for (const std::string name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK"}) {
    const std::string key = '\0' + name + '=';
    if (const std::size_t at = variables.find(key); at != std::string::npos) return &variables[at + key.size()];
  }
  return "";
}

}  // namespace

std::string read_kernel_file(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> piece{};
  for (ssize_t size = 0; text.size() < (256 << 10) && (size = ::read(file.get(), piece.data(), piece.size())) > 0;)
    text.append(piece.data(), size);
  return text;
}

std::string proc_path(pid_t pid, const char* name) { return "/proc/" + std::to_string(pid) + "/" + name; }

std::uint64_t number_after(const std::string& text, const std::string& key, int base) {
  const std::size_t at = ("\n" + text).find("\n" + key);
  return at == std::string::npos ? 0 : std::strtoull(&text[at + key.size()], nullptr, base);
}

std::vector<Process> find_processes(const Guards& guards, bool whole_container) {
  std::map<pid_t, Process> all;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir("/proc"), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    if (const Process process = pid > 0 ? read_process(pid) : Process{}; process.pid != 0) all[pid] = process;
  }
  std::vector<Process> found;
  for (auto [pid, process] : all) {
    // The list was not read in one moment, so it may hold a cycle.
    pid_t above = process.parent;
    for (std::size_t steps = 0; steps < all.size() && !guards.contains(above) && all.contains(above); ++steps)
      above = all.at(above).parent;
    if (guards.contains(above)) process.guard = above;
    const bool is_wanted =
        process.guard != 0 || (whole_container && are_one_file(proc_path(pid, "ns/mnt"), "/proc/self/ns/mnt") &&
                               !are_one_file(proc_path(pid, "exe"), "/proc/self/exe"));
    if (is_wanted && process.state != 'Z') found.push_back(process);
  }
  return found;
}

ProcessView view_of(const Process& process, const Guards& guards) {
  std::string command = read_kernel_file(proc_path(process.pid, "cmdline")).substr(0, longest_command);
  command.erase(command.find_last_not_of('\0') + 1);
  std::replace_if(command.begin(), command.end(), [](char c) { return c == '\0' || c == '\n'; }, ' ');
  const std::string sleeps_in = read_kernel_file(proc_path(process.pid, "wchan"));
  return {.pid = process.pid,
          .parent = process.parent,
          .member = process.guard == 0 ? "" : member_in(guards.at(process.guard)),
          .rank = rank_in('\0' + read_kernel_file(proc_path(process.pid, "environ"))),
          .command = std::move(command),
          .state = std::string(1, process.state),
          .sleeps_in = sleeps_in == "0" ? "" : sleeps_in};
}

}  // namespace muster::agent
