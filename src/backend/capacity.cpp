#include "backend/capacity.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include "plan/graph.hpp"

namespace muster {

std::size_t containers_of(const Plan& plan) {
  std::size_t containers = 0;
  for (const RoleSpec& role : plan.roles) containers += role.replicas * (1 + role.sidecars.size());
  return containers;
}

std::size_t programs_of(const Plan& plan) {
  std::size_t programs = containers_of(plan);
  for (const TaskSpec& task : plan.tasks) {
    if (task.place == TaskSpec::Place::coordinator) continue;
    const std::size_t in_each_replica = task.place == TaskSpec::Place::mpi ? 1 + task.mpi.slots : 1;
    programs += in_each_replica * width_of(plan, task.role);
  }
  return programs;
}

void require_descriptors(std::size_t for_programs) {
  // This many are kept for requests, watches, transfers and muster's own files.
  constexpr std::size_t reserve = 128;
  const std::size_t needed = reserve + for_programs;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || needed <= limit.rlim_cur) return;
  throw InputError(fmt::format(
      "the session needs {} open files, but this process has a limit of {}; raise it with `ulimit -n`, or use fewer "
      "replicas",
      needed, limit.rlim_cur));
}

}  // namespace muster
