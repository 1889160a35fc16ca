#pragma once

#include "recipes/mars/settings.hpp"

namespace muster::mars {

/// Today's Mars or Xorbits as a session. A notebook's token is `JUPYTER_TOKEN` among its variables.
Plan plan_of(Settings settings, bool local);

}  // namespace muster::mars
