#pragma once

// The ConfigMaps and Secrets in a job's file, as programs on this machine get them.

#include "kinds/common/job_plan.hpp"

namespace muster {

/// Gives the volume the files of its `configMap` or `secret`. Returns false if the job's file does not have that.
bool fill_from_file(Volume& volume, const Cursor& source, const JobPlace& place);
/// The value of a variable's `valueFrom`, if the job's file has it.
std::optional<std::string> value_in_file(const Cursor& value_from, const JobPlace& place);
/// The variables of one entry of `envFrom`. It objects if the job's file does not have them.
Labels variables_in_file(const Cursor& source, const JobPlace& place);

}  // namespace muster
