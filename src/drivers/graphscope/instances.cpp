#include "drivers/graphscope/instances.hpp"

#include <fmt/format.h>

#include "plan/names.hpp"
#include "runtime/file.hpp"
#include "status/report.hpp"

namespace muster::graphscope {
namespace {

using namespace std::chrono_literals;

constexpr Duration closing_limit = 60s;

/// Throws as soon as one of the tasks has failed.
Task<> await_all(Coordinator& coordinator, std::vector<std::string> tasks) {
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const std::string& task : tasks) {
      scope.spawn([&]() -> Task<> {
        if (co_await coordinator.ready(task)) co_return;
        throw Error(describe(coordinator.failure(task).value_or(Outcome{.reason = task + " was stopped"})));
      });
    }
    co_return;
  });
}

void require_wrapped_json(const std::string& what, const std::string& text) {
  if (!parse_json(base64_decode(text).value_or("")).value_or(nullptr).is_object())
    throw InputError("`" + what + "` must be base64 of a JSON object");
}

}  // namespace

Task<> Instances::open(Coordinator& coordinator, std::string name, std::size_t port_count,
                       std::function<Task<std::vector<TaskSpec>>(const std::vector<int>&)> prepare) {
  if (open_.contains(name)) throw InputError(name + " is open already");
  Instance& instance = open_.emplace(name, Instance{pool_.take(port_count)}).first->second;
  std::exception_ptr failure;
  try {
    for (TaskSpec& task : co_await prepare(instance.ports)) {
      const std::string added = task.name;
      coordinator.add(std::move(task));
      instance.tasks.push_back(added);
    }
    changed_();
    co_await await_all(coordinator, instance.tasks);
    const Duration limit = stack_.settings.timeout == 0s ? Duration::max() : stack_.settings.timeout;
    const std::optional<Endpoints> exposed = co_await with_timeout(limit, coordinator.endpoints(name));
    if (!exposed) throw Error(fmt::format("the Services of {} got no address within {}", name, format_duration(limit)));
    instance.exposed = *exposed;
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (failure) {
    co_await discard(coordinator, name);
    std::rethrow_exception(failure);
  }
  instance.busy = false;
  settled_.notify();
}

Task<> Instances::discard(Coordinator& coordinator, std::string name) {
  Instance& instance = open_.at(name);
  if (instance.needs_closing) {
    TaskSpec closing = gremlin_closing_task(stack_, *instance.needs_closing);
    try {
      coordinator.add(closing);
      instance.tasks.push_back(closing.name);
      co_await with_timeout(closing_limit, coordinator.ready(closing.name));
    } catch (const InputError&) {
      co_return;  // The session is ending, and takes the instance with it.
    }
  }
  // Later tasks refer to earlier ones.
  for (auto task = instance.tasks.rbegin(); task != instance.tasks.rend(); ++task) {
    if (coordinator.has(*task)) co_await coordinator.remove(*task);
  }
  pool_.give_back(instance.ports);
  open_.erase(name);
  settled_.notify();
  changed_();
}

Task<> Instances::close(Coordinator& coordinator, std::string kind, std::string object_id) {
  const std::string name = kind + "-" + object_id;
  co_await settled_.until([&] { return !open_.contains(name) || !open_.at(name).busy; });
  if (!open_.contains(name)) co_return;
  open_.at(name).busy = true;
  co_await discard(coordinator, name);
}

Task<Endpoints> Instances::open_gremlin(Coordinator& coordinator, GremlinRequest request) {
  const std::string name = "gremlin-" + request.object_id;
  const bool old = stack_.settings.era == Era::v0_13;
  co_await open(coordinator, name, gremlin_port_count,
                [&](const std::vector<int>& ports) -> Task<std::vector<TaskSpec>> {
                  std::vector<TaskSpec> tasks = gremlin_tasks(stack_, request, ports);
                  if (old) open_.at(name).needs_closing = request;
                  if (!old && !stack_.settings.local)
                    co_await coordinator.deliver("frontend", request.schema, request.schema);
                  co_return tasks;
                });
  if (old) co_return open_.at(name).announced;

  const Endpoints exposed = open_.at(name).exposed;
  Endpoints endpoints;
  for (const std::string language : {"gremlin", "cypher"}) {
    if (language == "cypher" && !request.cypher) continue;
    endpoints[language] = coordinator.address(name, 0, language);
    endpoints["external_" + language] = exposed.at((name + ".").append(language));
  }
  co_return endpoints;
}

Task<std::vector<std::string>> Instances::open_learning(Coordinator& coordinator, std::string object_id,
                                                        std::string handle, std::string config) {
  require_wrapped_json("handle", handle);
  require_wrapped_json("config", config);
  const std::string name = "learning-" + object_id;
  co_await open(coordinator, name, 1, [&](const std::vector<int>& ports) -> Task<std::vector<TaskSpec>> {
    const std::string file = name + ".json";
    const TaskSpec task = learning_task(stack_, object_id, file, ports.at(0));
    const std::string path = stack_.workspace() + "/" + file;
    co_await run_blocking([path, content = to_json_text(json_object({{"handle", handle}, {"config", config}}))] {
      replace_file(path, content);
    });
    co_await coordinator.deliver("engine", path, file);
    co_return std::vector{task};
  });
  const Endpoints exposed = open_.at(name).exposed;
  std::vector<std::string> endpoints;
  endpoints.reserve(stack_.settings.workers);
  for (int index = 0; index < stack_.settings.workers; ++index)
    endpoints.push_back(exposed.at(replica_name(name, index) + ".rpc"));
  co_return endpoints;
}

void Instances::hear(const LogLines& lines) {
  const auto found = open_.find(std::string(lines.source));
  if (found == open_.end() || !found->second.needs_closing) return;
  for_each_line(lines.text, [&](std::string_view line) {
    for (const auto& [key, marker] : Labels{{"gremlin", "MAXGRAPH_FRONTEND_ENDPOINT:"},
                                            {"external_gremlin", "MAXGRAPH_FRONTEND_EXTERNAL_ENDPOINT:"}}) {
      if (contains(line, marker)) found->second.announced[key] = trim(line.substr(line.find(marker) + marker.size()));
    }
  });
}

std::vector<std::string> Instances::names() const {
  std::vector<std::string> found;
  found.reserve(open_.size());
  for (const auto& entry : open_) found.push_back(entry.first);
  return found;
}

std::vector<std::string> Instances::foreign_services() const {
  std::vector<std::string> services;
  for (const auto& [name, instance] : open_) {
    if (instance.needs_closing && !stack_.settings.local) services.push_back("mg-" + name);
  }
  return services;
}

}  // namespace muster::graphscope
