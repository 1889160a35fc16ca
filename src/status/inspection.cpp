#include "status/inspection.hpp"

namespace muster {
namespace {

JsonObject to_json(const agent::ProcessView& process) {
  return {{"pid", process.pid},
          {"parent", process.parent},
          {"member", process.member},
          {"rank", process.rank},
          {"command", process.command},
          {"state", process.state},
          {"sleeps_in", process.sleeps_in},
          {"python_stacks", process.python_stacks}};
}

agent::ProcessView process_from(Field stored) {
  return {static_cast<std::int32_t>(stored["pid"].integer()),
          static_cast<std::int32_t>(stored["parent"].integer()),
          stored["member"].text(),
          stored["rank"].text(),
          stored["command"].text(),
          stored["state"].text(),
          stored["sleeps_in"].text(),
          stored["python_stacks"].text()};
}

JsonObject to_json(const agent::Gpu& gpu) {
  JsonObject json{{"index", gpu.index}};
  for (const auto& [key, value] :
       {std::pair("busy_percent", gpu.busy_percent), {"memory", gpu.memory}, {"memory_size", gpu.memory_size}}) {
    if (value >= 0) json[key] = value;
  }
  return json;
}

}  // namespace

JsonArray to_json(const Inspections& all) {
  JsonArray items;
  for (const auto& [name, found, problem, is_cut_off] : all) {
    JsonObject json{{"name", name}};
    if (!problem.empty()) json["problem"] = problem;
    for (const auto& [member, silence] : found.silent_ms)
      append(json, "silent", JsonObject{{"member", member}, {"milliseconds", silence}});
    for (const agent::ProcessView& process : found.processes) append(json, "processes", to_json(process));
    if (const agent::Usage& usage = found.usage; usage.memory > 0 || usage.peak_memory > 0) {
      json.insert({{"millicores", usage.millicores}, {"memory", usage.memory}, {"peak_memory", usage.peak_memory}});
      if (usage.memory_limit > 0) json["memory_limit"] = usage.memory_limit;
    }
    for (const agent::Gpu& gpu : found.usage.gpus) append(json, "gpus", to_json(gpu));
    items.emplace_back(std::move(json));
  }
  return items;
}

Inspections inspections_from(Field stored) {
  Inspections all;
  for (const Field item : stored.items()) {
    const auto amount = [&](const char* key) { return static_cast<std::uint64_t>(item[key].integer()); };
    agent::Inspection found{
        .usage = {amount("millicores"), amount("memory"), amount("memory_limit"), amount("peak_memory")}};
    for (const Field each : item["silent"].items())
      found.silent_ms[each["member"].text()] = each["milliseconds"].integer();
    for (const Field process : item["processes"].items()) found.processes.push_back(process_from(process));
    for (const Field gpu : item["gpus"].items()) {
      found.usage.gpus.push_back({gpu["index"].text(), gpu["busy_percent"].integer(-1), gpu["memory"].integer(-1),
                                  gpu["memory_size"].integer(-1)});
    }
    all.push_back({item["name"].text(), std::move(found), item["problem"].text()});
  }
  return all;
}

}  // namespace muster
