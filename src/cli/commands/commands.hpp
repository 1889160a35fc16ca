#pragma once

// Each of these adds one command, with its flags, to `muster`. Its options and what it does are in the file of its
// name.

#include "cli/parser/command.hpp"

namespace muster::cli {

void add_run(Command& muster);
void add_submit(Command& muster);
void add_up(Command& muster);
void add_attach(Command& muster);
void add_coordinate(Command& muster);
void add_list(Command& muster);
void add_get(Command& muster);
void add_logs(Command& muster);
void add_stacks(Command& muster);
void add_top(Command& muster);
void add_delete(Command& muster);
void add_fetch(Command& muster);
void add_control(Command& muster);
void add_scale(Command& muster);
void add_resume(Command& muster);
void add_exec(Command& muster);
void add_cp(Command& muster);
void add_forward(Command& muster);
void add_notebook(Command& muster);
void add_environment(Command& muster);
void add_mars(Command& muster);
void add_graphscope(Command& muster);
void add_serve(Command& muster);
void add_doctor(Command& muster);
void add_prune(Command& muster);
void add_gc(Command& muster);

}  // namespace muster::cli
