#include "agent/inspect/usage.hpp"

#include <array>

namespace muster::agent {
namespace {

/// Version 1 of cgroups gives a number near 2^63 where there is no limit.
constexpr std::uint64_t highest_limit = std::uint64_t{1} << 60;

}  // namespace

std::optional<Sample> sample_container(const std::string& root) {
  const auto read = [&](const char* name) { return read_kernel_file(root + "/" + name); };
  const auto number = [&](const char* name) { return number_after(read(name), ""); };
  const auto without = [](std::uint64_t all, std::uint64_t part) { return all - std::min(all, part); };
  if (const std::uint64_t used = number("memory.current"); used > 0) {
    const std::string parts = read("memory.stat");
    return Sample{.cpu_microseconds = number_after(read("cpu.stat"), "usage_usec "),
                  .memory = without(used, number_after(parts, "inactive_file ")),
                  .pinned_memory = number_after(parts, "anon ") + number_after(parts, "shmem "),
                  .memory_limit = number("memory.max")};
  }
  const std::uint64_t used = number("memory/memory.usage_in_bytes");
  if (used == 0) return std::nullopt;
  const std::string parts = read("memory/memory.stat");
  const std::uint64_t limit = number("memory/memory.limit_in_bytes");
  return Sample{.cpu_microseconds = number("cpuacct/cpuacct.usage") / 1000,
                .memory = without(used, number_after(parts, "total_inactive_file ")),
                .pinned_memory = number_after(parts, "total_rss ") + number_after(parts, "total_shmem "),
                .memory_limit = limit < highest_limit ? limit : 0};
}

Sample sample_of(const std::vector<Process>& processes) {
  Sample sum;
  for (const Process& process : processes) {
    sum.cpu_microseconds += process.cpu_microseconds;
    sum.memory += process.memory;
  }
  return sum;
}

std::uint64_t out_of_memory_kills() {
  return number_after(read_kernel_file("/sys/fs/cgroup/memory.events"), "oom_kill ") +
         number_after(read_kernel_file("/sys/fs/cgroup/memory/memory.oom_control"), "oom_kill ");
}

std::vector<std::string> gpu_query() {
  return {"nvidia-smi", "--query-gpu=index,utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits"};
}

std::vector<Gpu> read_gpus(std::string_view output) {
  std::vector<Gpu> gpus;
  for (std::size_t end = 0; (end = output.find('\n')) != std::string_view::npos; output.remove_prefix(end + 1)) {
    std::string line(output.substr(0, end));
    // A value that the driver does not tell reads as "[N/A]".
    std::array<std::int64_t, 4> values{};
    for (std::int64_t& value : values) {
      char* after = nullptr;
      value = std::strtoll(line.c_str(), &after, 10);
      if (after == line.c_str()) value = -1;
      line.erase(0, std::min(line.find(','), line.size() - 1) + 1);
    }
    constexpr std::int64_t mebibyte = 1 << 20;
    if (values[0] >= 0)
      gpus.push_back({std::to_string(values[0]), values[1], values[2] * mebibyte, values[3] * mebibyte});
  }
  return gpus;
}

}  // namespace muster::agent
