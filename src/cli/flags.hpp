#pragma once

// Flags that several commands share.

#include <CLI/CLI.hpp>

#include "cli/arguments.hpp"

namespace muster::cli {

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& summary,
                      const std::vector<std::string>& examples);
void add_duration(CLI::App& app, const std::string& flag, Duration& target, const std::string& help);
void add_duration(CLI::App& app, const std::string& flag, std::function<void(Duration)> take, const std::string& help);
CLI::Option* add_repeated(CLI::App& app, const std::string& flag, std::vector<std::string>& target,
                          const std::string& form, const std::string& help);
void add_timeout(CLI::App& app, Arguments& to);
void add_output(CLI::App& app, Arguments& to, const std::vector<std::string>& formats);
void add_place(CLI::App& app, Arguments& to, bool may_be_local = true);
void add_exec_via(CLI::App& app, Arguments& to);
void add_log_view(CLI::App& app, Arguments& to);
void add_coordinator_image(CLI::App& app, Arguments& to);
void add_detach(CLI::App& app, Arguments& to);
/// For every command that runs a session.
void add_session_flags(CLI::App& app, Arguments& to);

/// submit, run, and the views of jobs.
void add_job_commands(CLI::App& app, Arguments& to);
void add_notebook_commands(CLI::App& app, Arguments& to);
void add_notebook_options(CLI::App& app, Arguments& to);
void add_serve(CLI::App& app, Arguments& to);
CLI::App& add_mars(CLI::App& app, Arguments& to);

}  // namespace muster::cli
