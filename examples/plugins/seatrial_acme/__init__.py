"""One plug-in of each kind. Each has a module of its own, so that one that breaks leaves the others working."""
