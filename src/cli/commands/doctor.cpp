#include "jobs/inspect/doctor.hpp"

#include <array>

#include "cli/commands/commands.hpp"
#include "cli/run/flags.hpp"
#include "cli/terminal/table.hpp"
#include "jobs/inspect/forecast.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {

struct Options {
  bool role = false;
  std::string format;
  RunFlags job{.request = {}};
};

bool is_document(const std::string& path) {
  return path == "-" || path.ends_with(".yaml") || path.ends_with(".yml") || path.ends_with(".json");
}

/// The jobs that the command line describes, as `up`, `submit` or `run` would make them.
Task<std::vector<Submission>> jobs_of(Context& context, RunFlags typed) {
  std::vector<Submission> jobs;
  JobFlags& flags = typed.request.flags;
  if (flags.via.empty()) flags.via = is_document(typed.path) ? "auto" : "session";
  const ChooseDestination choose = destination_for(context, flags.session.options(), false);
  if (is_document(typed.path)) {
    const std::string file = input_name(typed.path);
    JobFile sorted = sort_documents(parse_documents(co_await read_input(typed.path), file), file);
    jobs = co_await prepare_all(std::move(sorted), file, flags.options(), choose);
  } else if (!typed.path.empty() || !typed.arguments.empty() || !typed.request.script.options.image.empty()) {
    if (typed.path.empty() && typed.arguments.empty()) typed.arguments = {"true"};
    const RunRequest request = co_await request_from(context.console, typed);
    jobs.push_back(co_await prepare(request.script, request.submit_options(), choose));
  }
  co_return jobs;
}

Task<std::vector<Finding>> findings_for(Context& context, const Options& options, kube::ConfigChoice& cluster) {
  const std::vector<Submission> jobs = co_await jobs_of(context, options.job);
  if (!jobs.empty()) cluster.namespace_name = jobs.front().destination.namespace_name;
  kube::Client client(co_await read_kubeconfig(cluster), context.notice(), std::chrono::seconds(10));
  cluster.namespace_name = client.namespace_name();
  std::vector<Finding> findings = co_await examine(client);
  if (findings.back().subject == "cluster") co_return findings;  // It cannot be reached.
  std::optional<DetachOptions> detaching;
  if (const DetachFlags& detach = options.job.request.flags.detach; detach.detach) {
    detaching = detach.given;
    detaching->coordinator = co_await coordinator_image(detach.given.coordinator);
  }
  for (const Submission& job : jobs) {
    for (Finding& finding : co_await forecast(*job.destination.client, job, detaching))
      findings.push_back(std::move(finding));
  }
  co_return findings;
}

Task<int> doctor(Context& context, const Options& options) {
  kube::ConfigChoice cluster = options.job.request.flags.session.place.cluster;
  if (options.role) {
    context.console.print(smallest_role(cluster.namespace_name));
    co_return 0;
  }
  constexpr std::array levels{"ok", "note", "problem"};
  std::vector<Row> rows;
  JsonArray structured;
  bool healthy = true;
  bool lacks_rights = false;
  for (const Finding& finding : co_await findings_for(context, options, cluster)) {
    const Row& row =
        rows.emplace_back(Row{levels.at(static_cast<std::size_t>(finding.level)), finding.subject, finding.text});
    structured.emplace_back(json_object({{"level", row[0]}, {"subject", row[1]}, {"text", row[2]}}));
    healthy = healthy && finding.level != Finding::Level::problem;
    lacks_rights = lacks_rights || finding.lacks_rights;
  }
  if (!print_structured(context.console, options.format, structured)) {
    context.console.print(format_table(rows));
    context.console.print(lacks_rights
                              ? "\nThe smallest Role that has these rights:\n\n" + smallest_role(cluster.namespace_name)
                              : "\n`muster doctor --role` prints the smallest Role that works.\n");
  }
  co_return healthy ? 0 : 1;
}

}  // namespace

void add_doctor(Command& muster) {
  Command& command = muster.add_command(
      "doctor", "Check the cluster and your rights, and whether it would take a job",
      {"muster doctor -n team", "muster doctor job.yaml", "muster doctor --image pytorch/pytorch --workers 4 --gpus 8",
       "muster doctor --role | kubectl apply -n team -f -"});
  Options& options = command.runs(doctor);
  command.add("--role", options.role, "Print the smallest Role that works");
  add_output_flag(command, options.format, {"json", "yaml"});
  add_cluster_flags(command, options.job.request.flags.session.place);
  command.topic("The job to try, as for `muster run`");
  add_run_flags(command, options.job, "A session file or a manifest, or what `muster run` takes");
  add_job_settings(command, options.job.request.flags);
}

}  // namespace muster::cli
