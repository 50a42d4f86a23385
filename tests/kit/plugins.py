"""Installs plug-ins into this process, as a package's metadata and modules in a folder on its path."""

import importlib
import sys

from seatrial.evidence import plugins

HEAD = "from seatrial import *\n"


class Packages:
    def __init__(self, folder):
        self.folder, self._modules = folder, []

    def install(self, kind, name, code, *, package="acme", version="1.0"):
        """The code declares the plug-in as `IT`. A package has one plug-in, which installing it again replaces."""
        module = f"{package}_{len(self._modules)}"
        self._modules.append(module)
        (self.folder / f"{module}.py").write_text(HEAD + code)
        metadata = self.folder / f"{package}-0.dist-info"
        metadata.mkdir(exist_ok=True)
        (metadata / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (metadata / "entry_points.txt").write_text(f"[seatrial.{kind}]\n{name} = {module}:IT\n")
        self._look_again()

    def uninstall(self):
        for points in self.folder.glob("*/entry_points.txt"):
            points.unlink()
        for module in self._modules:
            sys.modules.pop(module, None)
        self._look_again()

    def _look_again(self):
        importlib.invalidate_caches()
        plugins._installed.cache_clear()
