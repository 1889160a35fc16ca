#include "jobs/detached/background.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "agent/child/child.hpp"
#include "runtime/at_exit.hpp"
#include "status/report.hpp"

namespace muster::detached {
namespace {

constexpr int report_fd = 3;

pid_t spawn_coordinator(const Fd& order, const Fd& report) {
  std::error_code absent;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", absent);
  if (absent) throw Error("muster cannot find its own file, since /proc is not mounted");
  ::lseek(order.get(), 0, SEEK_SET);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, order.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, report.get(), report_fd);
  for (const int number : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_WRONLY, 0);
  // Whoever has started muster may be waiting for some other pipe of its own to close.
  posix_spawn_file_actions_addclosefrom_np(&actions, report_fd + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const std::array<const char*, 4> argv{"muster", "coordinate", "--local", nullptr};
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, program.c_str(), &actions, &attributes, const_cast<char**>(argv.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw Error("cannot start " + program + " in the background: " + errno_text(error));
  return pid;
}

}  // namespace

Task<> start_in_background(Order order) {
  std::ignore = Coordinator(order.plan, order.options);  // Making a coordinator checks the plan.
  std::optional<AsyncFd> reports;
  const pid_t pid =
      spawn_coordinator(agent::memory_file(encode_order(std::move(order)), false), agent::open_output(reports));
  bool has_answered = false;
  const AtExit stop_it([&] {
    if (!has_answered) ::kill(pid, SIGTERM);
  });
  std::string text;
  for (std::string_view bytes = co_await reports->read(); !bytes.empty(); bytes = co_await reports->read())
    text += bytes;
  has_answered = true;
  const Json answer = parse_json(text).value_or(nullptr);
  if (answer.is_null()) throw Error("the coordinator has ended in the background, before the session had begun");
  if (!Field(answer)["outcome"].exists()) co_return;
  const Outcome outcome = outcome_from(Field(answer)["outcome"]);
  if (outcome.status == status_bad_input) throw InputError(describe(outcome));
  if (code_named(outcome.code) == Code::name_taken) throw NameTaken(describe(outcome));
  throw Error(describe(outcome));
}

BackgroundDriver::BackgroundDriver() : to_client_(report_fd) { ::fcntl(report_fd, F_SETFD, FD_CLOEXEC); }

void BackgroundDriver::before_run(Coordinator& coordinator, control::Server&) {
  coordinator_ = &coordinator;
  coordinator.journal().keep_events("");
}

Task<> BackgroundDriver::run(Coordinator& coordinator) {
  co_await coordinator.opened();
  report({});
}

void BackgroundDriver::on_event(const Event& event) {
  if (event.type != Event::Type::ending) return;
  report(coordinator_->has_opened() ? JsonObject{} : JsonObject{{"outcome", to_json(event.outcome)}});
}

/// The answer is short, so the pipe takes it at once. A client that has gone meanwhile must not end the session.
void BackgroundDriver::report(const JsonObject& answer) {
  if (!to_client_) return;
  const auto usual = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = write_fully(to_client_.get(), to_json_text(answer));
  std::signal(SIGPIPE, usual);
  to_client_.close();
}

}  // namespace muster::detached
