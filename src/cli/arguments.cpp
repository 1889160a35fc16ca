#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/completion.hpp"
#include "cli/flags.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster::cli {
namespace {

void add_up(CLI::App& app, Arguments& to) {
  CLI::App& up = add_command(app, "up", "Run a session in the foreground",
                             {"muster up --local session.yaml", "muster up session.yaml -n team --keep-on-failure 10m",
                              "muster up session.yaml --dry-run"});
  up.add_option("file", to.subject, "The session file, or - for stdin")->required();
  add_place(up, to);
  up.add_option("--name", to.name, "The session's name, instead of the file's");
  add_timeout(up, to);
  add_detach(up, to);
  // What the pod of a detached coordinator runs.
  add_output(*app.add_subcommand("coordinate")->group(""), to, {"text", "json"});
  add_session_flags(up, to);
}

void add_graphscope_requests(CLI::App& graphscope, Arguments& to) {
  const auto add = [&](const char* verb, const char* summary, const char* operands = "", int count = 0) {
    CLI::App* request = graphscope.add_subcommand(verb, summary)->callback([&to, verb] { to.verb = verb; });
    request->add_option("--instance_id", to.name, "The instance, if several run from this machine");
    if (count > 0) request->add_option("operands", to.operands, operands)->required()->expected(count);
    return request;
  };
  add("info", "Wait until it is ready, and print its endpoints, hosts and engine config");
  add("engine", "Print the analytical engine's state and exit status");
  add("heartbeat", "Start the dangling timeout anew");
  add("workspace", "Make a session's workspace", "The session's id", 1);
  add("distribute", "Copy a file to the same path in every engine pod", "The file", 1);
  CLI::App* gremlin = add("open-gremlin", "Start a Gremlin instance", "The graph's object id, and its schema file", 2);
  gremlin->add_option("--param", to.params, "KEY=VALUE for the engine")->allow_extra_args(false);
  gremlin->add_flag("--cypher", to.cypher, "Serve Cypher too");
  add("close-gremlin", "End a Gremlin instance", "The graph's object id", 1);
  add("open-learning", "Start a learning instance",
      "The graph's object id, and JSON files with the handle and the config", 3);
  add("close-learning", "End a learning instance", "The graph's object id", 1);
  add("stop", "End it, and wait until it is gone")->add_flag("--dangling", to.dangling, "Remove the coordinator too");
  add("prestop", "The same for a preStop hook, where it is no error if nothing runs");
}

CLI::App& add_graphscope(CLI::App& app, Arguments& to) {
  CLI::App& graphscope = add_command(
      app, "graphscope", "Run GraphScope's engines, from its coordinator's own arguments",
      {"muster graphscope python3 -m gscoordinator --config-file config.yaml    # 0.29, with its coordinator",
       "muster graphscope --instance_id demo --num_workers 2 --cluster_type hosts    # the flags of 0.13",
       "muster graphscope info"});
  add_place(graphscope, to);
  graphscope.add_option("--graphscope-home", to.graphscope_home, "GRAPHSCOPE_HOME, here and in the pods");
  graphscope.add_option("--python", to.python, "The Python that has GraphScope's packages, where the engines run");
  graphscope.add_option("--engine-port", to.engine_port, "The analytical engine's port in its pod; 7200 unless given")
      ->check(CLI::Range(1, 65535));
  graphscope.add_flag("--no-zetcd", to.no_zetcd, "Do not run zetcd, which only Gremlin in 0.13 needs");
  add_session_flags(graphscope, to);
  add_graphscope_requests(graphscope, to);
  return graphscope;
}

/// Moves the words that are not muster's flags to `foreign`, in order. A request has none.
std::vector<char*> sift(const CLI::App& command, std::vector<char*> words, std::vector<std::string>& foreign) {
  for (const CLI::App* request : command.get_subcommands({})) {
    if (words.size() > 2 && request->get_name() == words[2]) return words;
  }
  std::vector<char*> own{words[0], words[1]};
  for (std::size_t at = 2; at < words.size(); ++at) {
    const std::string word = words[at];
    const CLI::Option* option =
        word.starts_with('-') ? command.get_option_no_throw(word.substr(0, word.find('='))) : nullptr;
    if (option == nullptr) {
      foreign.push_back(word);
      continue;
    }
    own.push_back(words[at]);
    if (option->get_items_expected_max() > 0 && !contains(word, "=") && at + 1 < words.size())
      own.push_back(words[++at]);
  }
  return own;
}

void add_access(CLI::App& app, Arguments& to) {
  CLI::App& exec = add_command(app, "exec", "Run a command in a replica",
                               {"muster exec demo/worker-2 -- hostname", "muster exec -it demo -- bash"});
  exec.add_option("replica", to.subject, "SESSION, SESSION/ROLE or SESSION/REPLICA; the first replica that fits")
      ->required();
  exec.add_option("command", to.operands, "The command, after --");
  exec.add_flag("-i,--stdin", to.input, "Pass on stdin");
  exec.add_flag("-t,--tty", to.terminal, "Give it a terminal");
  add_place(exec, to);
  add_exec_via(exec, to);

  CLI::App& copy = add_command(
      app, "cp", "Copy a file or folder to or from replicas",
      {"muster cp data.csv demo/worker:/tmp/    # to every worker", "muster cp demo/worker-0:/tmp/out results"});
  copy.add_option("paths", to.operands, "From and to; one of them is SESSION[/REPLICA]:PATH")->required()->expected(2);
  add_place(copy, to);
  add_exec_via(copy, to);

  CLI::App& forward =
      add_command(app, "forward", "Forward local ports to a replica, through its restarts",
                  {"muster forward demo/store 8080:http", "muster forward demo/store :8000    # any free port"});
  forward.add_option("replica", to.subject, "SESSION, SESSION/ROLE or SESSION/REPLICA; the first replica that fits")
      ->required();
  forward.add_option("ports", to.operands, "[LOCAL:]PORT, where PORT is a number or a name")->required();
  forward.add_option("--address", to.address, "The IP address to listen on; 127.0.0.1 unless given");
  add_place(forward, to);
}

void add_upkeep(CLI::App& app, Arguments& to) {
  CLI::App& doctor = add_command(app, "doctor", "Check the cluster, your rights and the operators",
                                 {"muster doctor -n team", "muster doctor --role | kubectl apply -n team -f -"});
  add_place(doctor, to, false);
  add_output(doctor, to, {"json", "yaml"});
  doctor.add_flag("--role", to.role, "Print the smallest Role that works");

  CLI::App& gc = add_command(app, "gc", "Remove old saved logs", {"muster gc", "muster gc --older-than 12h --dry-run"});
  add_duration(gc, "--older-than", to.older_than, "Remove what ended longer ago than this; 7d unless given");
  gc.add_flag("--dry-run", to.dry_run, "Only say what would be removed");

  add_command(app, "completion", "Print a shell's completion script",
              {"source <(muster completion bash)", "muster completion fish | source"})
      .add_option("shell", to.subject, "The shell")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh", "fish"}));
}

void add_flags_of(const CLI::App& command, std::vector<std::string>& flags) {
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      if (std::count(flags.begin(), flags.end(), "--" + name) == 0) flags.push_back("--" + name);
    }
  }
  for (const CLI::App* inner : command.get_subcommands({})) add_flags_of(*inner, flags);
}

Vocabulary vocabulary_of(const CLI::App& app) {
  Vocabulary vocabulary;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_group().empty()) continue;
    std::vector<std::string>& flags = vocabulary[command->get_name()];
    add_flags_of(*command, flags);
  }
  return vocabulary;
}

/// For a misspelt command or flag, a message with the nearest one.
std::optional<std::string> explain_stray_word(const CLI::App& app) {
  const std::vector<std::string> strays = app.remaining(true);
  if (strays.empty()) return std::nullopt;
  const std::string word = strays.front().substr(0, strays.front().find('='));
  Vocabulary vocabulary = vocabulary_of(app);
  if (!app.get_subcommands().empty()) {
    if (!word.starts_with("--") || word == "--") return std::nullopt;
    return "unknown flag " + word + "; " + suggest(word, vocabulary[app.get_subcommands().front()->get_name()]);
  }
  std::vector<std::string> commands;
  for (const auto& entry : vocabulary) commands.push_back(entry.first);
  return "unknown command \"" + word + "\"; " + suggest(word, commands);
}

}  // namespace

Arguments parse_arguments(int argc, char** argv) {
  Arguments arguments;
  CLI::App app(
      "muster brings up a distributed compute cluster on Kubernetes or on this machine, shows every log line,\n"
      "says why something failed, and leaves nothing behind.\n",
      "muster");
  app.set_version_flag("--version", "muster " MUSTER_VERSION);
  app.require_subcommand(1);
  app.option_defaults()->take_last();  // As in kubectl.
  add_up(app, arguments);
  add_job_commands(app, arguments);
  add_notebook_commands(app, arguments);
  const CLI::App& mars = add_mars(app, arguments);
  add_serve(app, arguments);
  add_access(app, arguments);
  add_upkeep(app, arguments);
  const CLI::App& graphscope = add_graphscope(app, arguments);
  app.footer("Examples:\n  muster up --local examples/hello.yaml\n  muster up --help");
  // Kept from CLI11, which would read words such as [a,b] as lists.
  char** const end = argv + argc;
  char** const dashes = argc > 1 && (std::string_view(argv[1]) == "exec" || std::string_view(argv[1]) == "run")
                            ? std::find(argv, end, std::string_view("--"))
                            : end;
  std::vector<char*> words(argv, dashes);
  for (const CLI::App* entrypoint : {&graphscope, &mars}) {
    if (argc > 1 && argv[1] == entrypoint->get_name()) words = sift(*entrypoint, words, arguments.operands);
  }
  try {
    app.parse(static_cast<int>(words.size()), words.data());
    arguments.command = app.get_subcommands().front()->get_name();
    if (dashes != end) arguments.operands.insert(arguments.operands.end(), dashes + 1, end);
  } catch (const CLI::Success& request) {
    arguments.exit_status = app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << (argc == 1
                      ? app.help()
                      : "muster: " + printable(explain_stray_word(app).value_or(error.what())) + "\nSee --help.\n");
    arguments.exit_status = 2;
  }
  if (arguments.command == "completion") {
    std::cout << completion_script(arguments.subject, vocabulary_of(app));
    arguments.exit_status = 0;
  }
  return arguments;
}

}  // namespace muster::cli
