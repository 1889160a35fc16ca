"""A folder from which `muster run` is used as in daily work."""

import subprocess
import zipfile

from support.cluster import IMAGE


class Project:
    def __init__(self, muster, files=()):
        self.muster = muster
        self.folder = muster.folder / "demo"
        self.folder.mkdir()
        self.write(files)

    def write(self, files):
        for name, text in dict(files).items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def overwrite(self, name, text):
        """Saves a file in its place with one write. `write` empties it first, and a watcher may run it like that."""
        with (self.folder / name).open("r+") as file:
            file.write(text.ljust(len((self.folder / name).read_text())))

    def git(self, *words, folder="."):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "protocol.file.allow=always"]
        subprocess.run(["git", *identity, *words], cwd=self.folder / folder, check=True, capture_output=True)

    def run(self, *words, **options):
        return self.muster("run", f"--image={IMAGE}", *words, cwd=self.folder, **options)

    def sh(self, script, *flags, **options):
        return self.run(*flags, "--", "sh", "-c", script, **options)

    def files_seen(self, *flags):
        return self.sh("find . ! -type d | cut -c3- | LC_ALL=C sort", *flags).exits(0).lines("master-0")

    def end(self):
        self.muster("delete", "demo").exits(0)

    def pods(self):
        """Their UIDs, by name."""
        items = self.muster.namespace.get("pods")["items"] if self.muster.namespace else []
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in items}


def make_wheel(folder, name, version, needs=""):
    """Its module has `VERSION`, and its command, which has its name, prints that."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}-{version}-py3-none-any.whl"
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}\ndef main(): print(VERSION)\n")
        requires = f"Requires-Dist: {needs}\n" if needs else ""
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(f"{about}/RECORD", "")
    return file
