#pragma once

namespace muster {

/// For `sh -c`: runs JupyterLab, or else a bare Jupyter server. `$0` is the Python, and Jupyter's own flags follow.
/// The token becomes a flag, which outranks an image's settings, but only inside Python, where `ps` does not show it.
constexpr const char* jupyter_script = R"sh(: "${JUPYTER_TOKEN:?a notebook needs a token}"
exec "$0" -c '
import os, sys
from jupyter_server import version_info
try:
    from jupyterlab.labapp import LabApp as App
except ImportError:
    from jupyter_server.serverapp import ServerApp as App
holder = "IdentityProvider" if version_info[0] >= 2 else "ServerApp"
sys.argv += ["--%s.token=%s" % (holder, os.environ["JUPYTER_TOKEN"])]
App.launch_instance()
' --no-browser --allow-root --ServerApp.port_retries=0 "$@")sh";

}  // namespace muster
