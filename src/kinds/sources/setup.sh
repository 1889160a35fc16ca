#!/bin/sh
# Installs a run's packages into its workspace, and then runs its own setup commands. A mark with a checksum in its name
# says that either has been done already.
# Arguments: PYTHON PACKAGES_CHECKSUM COMMANDS_CHECKSUM COMMANDS [REQUIREMENT...]
python=$1 packages=$2 setup=$3 commands=$4
shift 4
own=$MUSTER_WORKSPACE/.muster
mkdir -p "$own" && cd "$MUSTER_WORKSPACE/code" || exit

# The environment sees the image's packages, also where the image's Python is in an environment of its own.
link_packages='import os, sys, sysconfig
own = sysconfig.get_path("purelib")
with open(own + "/image.pth", "w") as file:
    for path in filter(None, sys.argv[1].split("\n")):
        file.write("import site; site.addsitedir(%s)\n" % ascii(path))
os.symlink(own, sys.prefix + "/packages")'

install_packages() (
  rm -rf "$own"/packages-* "$own"/setup-* "$own/env" "$own/tmp"
  for input in "$own"/inputs/*; do
    case $* in *"/inputs/${input##*/}/"*) ;; *) rm -rf "$input" ;; esac
  done
  export TMPDIR="$own/tmp"
  mkdir "$TMPDIR" && printf '%s\n' "$@" >"$own/requirements.txt" || exit
  images=$("$python" -c 'import sys; print("\n".join(p for p in sys.path if p.endswith("-packages")))') || exit
  "$python" -m venv --without-pip "$own/env" && "$own/env/bin/python" -c "$link_packages" "$images" || exit
  # pip comes first, since uv would install again what the image has already.
  if "$own/env/bin/python" -c 'import pip' 2>/dev/null; then
    "$own/env/bin/python" -m pip install --disable-pip-version-check --no-warn-script-location --no-input \
      --requirement "$own/requirements.txt"
  elif command -v uv >/dev/null; then
    uv pip install --cache-dir "$TMPDIR" --python "$own/env/bin/python" --requirement "$own/requirements.txt"
  else
    echo "there is neither pip for $python, nor uv, so no package can be installed" >&2
    exit 127
  fi
)

if [ -n "$packages" ]; then
  # The mark holds the path of the Python that the packages are for.
  installed_for=
  [ ! -e "$own/packages-$packages" ] || read -r installed_for <"$own/packages-$packages"
  if [ "$installed_for" != "python $(command -v "$python")" ]; then
    install_packages "$@" && rm -rf "$own/tmp" && echo "python $(command -v "$python")" >"$own/packages-$packages" || exit
  fi
  export PATH="$own/env/bin:$PATH" PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$own/env/packages"
fi

if [ -n "$commands" ] && [ ! -e "$own/setup-$setup" ]; then
  rm -f "$own"/setup-*
  sh -c "$commands" && : >"$own/setup-$setup"
fi
