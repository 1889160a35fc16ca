#pragma once

#include "kinds/common/job_plan.hpp"

namespace muster {

void plan_spark(JobDraft& draft, const Cursor& spec);

}  // namespace muster
