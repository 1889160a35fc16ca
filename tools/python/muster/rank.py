"""Runs in each rank, as the program of `muster.run(function)`. Beside it lie the pickled call and cloudpickle.

Its arguments are the caller's version of Python, and the folder in which it leaves what has come of the call.
"""

import glob
import json
import os
import pickle
import shutil
import sys
import time
import traceback


def main(callers_version: str, folder: str) -> None:
    for earlier in set(glob.glob("outcomes-*")) - {folder}:
        shutil.rmtree(earlier, ignore_errors=True)
    os.makedirs(folder, exist_ok=True)
    env = os.environ
    rank = env.get("RANK") or env.get("OMPI_COMM_WORLD_RANK") or env.get("PMI_RANK") or "0"

    def leave(payload: bytes, **facts: object) -> None:
        """The first line is JSON, which any version of Python can read."""
        draft = os.path.join(folder, "." + rank)
        with open(draft, "wb") as file:
            file.write(json.dumps({"time": time.time(), **facts}).encode() + b"\n" + payload)
        os.replace(draft, os.path.join(folder, rank))

    version = "{}.{}".format(*sys.version_info)
    if version != callers_version:
        leave(b"", python=version)
        sys.exit("this is Python " + version + ", but the function comes from Python " + callers_version)

    import cloudpickle

    try:
        with open("call", "rb") as file:
            function, arguments, keywords = pickle.load(file)
        leave(cloudpickle.dumps(function(*arguments, **keywords)))
    except BaseException as error:
        try:
            payload = cloudpickle.dumps(error)
        except Exception:
            payload = b""
        leave(payload, traceback=traceback.format_exc())
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
