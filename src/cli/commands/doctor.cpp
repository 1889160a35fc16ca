#include "jobs/inspect/doctor.hpp"

#include <array>

#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/common/place.hpp"
#include "cli/terminal/table.hpp"

namespace muster::cli {
namespace {

struct Options {
  bool role = false;
  std::string format;
  Place place;
};

Task<int> doctor(Context& context, const Options& options) {
  if (options.role) {
    context.console.print(smallest_role(options.place.cluster.namespace_name));
    co_return 0;
  }
  kube::Client client(co_await read_kubeconfig(options.place.cluster), context.notice(), std::chrono::seconds(10));
  constexpr std::array levels{"ok", "note", "problem"};
  std::vector<Row> rows;
  JsonArray structured;
  bool healthy = true;
  bool lacks_rights = false;
  for (const Finding& finding : co_await examine(client)) {
    const Row& row =
        rows.emplace_back(Row{levels.at(static_cast<std::size_t>(finding.level)), finding.subject, finding.text});
    structured.emplace_back(json_object({{"level", row[0]}, {"subject", row[1]}, {"text", row[2]}}));
    healthy = healthy && finding.level != Finding::Level::problem;
    lacks_rights = lacks_rights || finding.lacks_rights;
  }
  if (!print_structured(context.console, options.format, structured)) {
    context.console.print(format_table(rows));
    context.console.print(lacks_rights ? "\nThe smallest Role that has these rights:\n\n" +
                                             smallest_role(client.namespace_name())
                                       : "\n`muster doctor --role` prints the smallest Role that works.\n");
  }
  co_return healthy ? 0 : 1;
}

}  // namespace

void add_doctor(Command& muster) {
  Command& command = muster.add_command("doctor", "Check the cluster, your rights and the operators",
                                        {"muster doctor -n team", "muster doctor --role | kubectl apply -n team -f -"});
  Options& options = command.runs(doctor);
  command.add("--role", options.role, "Print the smallest Role that works");
  add_output_flag(command, options.format, {"json", "yaml"});
  add_cluster_flags(command, options.place);
}

}  // namespace muster::cli
