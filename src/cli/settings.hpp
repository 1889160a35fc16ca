#pragma once

#include "cli/arguments.hpp"
#include "jobs/detached.hpp"

namespace muster::cli {

/// From `--coordinator-image`, else `MUSTER_COORDINATOR_IMAGE`, else the user's settings file; empty if none names one.
/// Throws `InputError` for a file that is not valid.
Task<CoordinatorImage> coordinator_image(const Arguments& arguments);

constexpr const char* how_to_name_an_image =
    "name one with --coordinator-image, or as coordinator_image in ~/.config/muster/settings.yaml";

}  // namespace muster::cli
