#include "status/stacks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/text.hpp"

namespace muster {
namespace {
using agent::ProcessView;
using Frames = std::vector<std::string>;

constexpr std::size_t most_names = 12;

/// faulthandler begins each thread with a line that is not indented, and writes the main thread last.
std::vector<Frames> threads_in(const std::string& dump) {
  std::vector<Frames> threads;
  for (const std::string& line : split(dump, '\n')) {
    if (line.empty()) continue;
    if (!line.starts_with(' ')) threads.emplace_back();
    if (line.starts_with(' ') && !threads.empty()) threads.back().emplace_back(trim(line));
  }
  return threads;
}

std::string kernel_state_of(const ProcessView& process) {
  if (process.state == "R") return "running";
  if (lower_case(process.state) == "t") return "stopped by a signal or a debugger";
  return (process.state == "D" ? "waiting for a device or a file system" : "sleeping") +
         (process.sleeps_in.empty() ? "" : ", in the kernel's " + process.sleeps_in);
}

struct Sorted {
  StackGroup group;
  /// It has started processes of other ranks, and is none itself.
  bool is_launcher = false;
  bool has_children = false;
  std::size_t place = 0;

  /// Between two ranks, the one that waits in the framework's own code is waiting for the other.
  [[nodiscard]] auto oddness() const {
    const std::string top = group.frames.empty() ? "" : group.frames.front();
    const bool waits_for_peers =
        contains(top, "-packages/") && (contains(top, "distribut") || contains(top, "autograd"));
    return std::tuple(!group.is_python, is_launcher, group.processes.size(), waits_for_peers, has_children, place);
  }
};

Sorted sorted_alone(const Inspected& place, const ProcessView& process) {
  const std::vector<ProcessView>& all = place.found.processes;
  Sorted alone{{.command = process.command, .other_threads = threads_in(process.python_stacks)}};
  StackGroup& group = alone.group;
  group.is_python = !group.other_threads.empty();
  group.frames = group.is_python ? group.other_threads.back() : Frames{kernel_state_of(process)};
  if (group.is_python) group.other_threads.pop_back();
  bool has_namesakes = false;
  for (const ProcessView& other : all) {
    alone.has_children = alone.has_children || other.parent == process.pid;
    alone.is_launcher = alone.is_launcher || (other.parent == process.pid && other.rank != process.rank);
    has_namesakes = has_namesakes || (other.pid != process.pid && other.member == process.member);
  }
  alone.is_launcher =
      alone.is_launcher ||
      (alone.has_children && std::any_of(group.frames.begin(), group.frames.end(), [](const std::string& frame) {
         return contains(frame, "torch/distributed/run.py");
       }));
  std::vector<std::string> details;
  if (!process.rank.empty() && !alone.is_launcher) details.push_back("rank " + process.rank);
  if (has_namesakes) details.push_back(fmt::format("pid {}", process.pid));
  group.processes = {(process.member.empty() ? place.name : process.member) +
                     (details.empty() ? "" : " (" + join(details, ", ") + ")")};
  return alone;
}

/// On this machine each replica has its own copy of the program, so only the file's own name can be compared.
std::string key_of(const StackGroup& group) {
  std::string key = group.is_python ? "" : group.command.substr(0, group.command.find(' '));
  for (const std::string& frame : group.frames) key += "\n" + frame.substr(frame.rfind('/') + 1);
  return key;
}

}  // namespace

std::vector<StackGroup> group_stacks(const Inspections& all) {
  std::vector<Sorted> sorted;
  std::map<std::string, std::size_t> places;
  for (const Inspected& place : all) {
    for (const ProcessView& process : place.found.processes) {
      Sorted alone = sorted_alone(place, process);
      const auto [found, is_new] = places.emplace(key_of(alone.group), sorted.size());
      if (is_new) {
        alone.place = sorted.size();
        sorted.push_back(std::move(alone));
      } else {
        sorted[found->second].group.processes.push_back(alone.group.processes.front());
      }
    }
  }
  std::sort(sorted.begin(), sorted.end(), [](const Sorted& a, const Sorted& b) { return a.oddness() < b.oddness(); });
  std::vector<StackGroup> groups;
  groups.reserve(sorted.size());
  for (Sorted& each : sorted) groups.push_back(std::move(each.group));
  return groups;
}

JsonArray to_json(const std::vector<StackGroup>& groups) {
  JsonArray items;
  for (const StackGroup& group : groups) {
    JsonArray threads;
    for (const Frames& thread : group.other_threads) threads.emplace_back(json_array(thread));
    items.emplace_back(JsonObject{{"processes", json_array(group.processes)},
                                  {"command", group.command},
                                  {"python", group.is_python},
                                  {"frames", json_array(group.frames)},
                                  {"other_threads", std::move(threads)}});
  }
  return items;
}

std::string describe_stacks(const Inspections& all) {
  std::vector<std::string> parts;
  for (StackGroup& group : group_stacks(all)) {
    const std::size_t count = group.processes.size();
    group.processes.resize(std::min(count, most_names));
    std::string text =
        fmt::format("{} {}: {}{}\n", count, count == 1 ? "process" : "processes", join(group.processes, ", "),
                    count > most_names ? fmt::format(" and {} more", count - most_names) : "");
    if (!group.is_python) text += "  " + group.command + "\n";
    for (const std::string& frame : group.frames) text += "  " + frame + "\n";
    for (const Frames& thread : group.other_threads) {
      if (!thread.empty())
        text += fmt::format("  Another thread of {}:\n    {}\n", group.processes.front(), join(thread, "\n    "));
    }
    parts.push_back(std::move(text));
  }
  for (const Inspected& place : all) {
    if (!place.problem.empty())
      parts.push_back(fmt::format("{} could not be looked into: {}\n", place.name, place.problem));
  }
  return parts.empty() ? "No program runs now.\n" : join(parts, "\n");
}

}  // namespace muster
