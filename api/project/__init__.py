"""What a command can ask of a project, in its store or over HTTP.

Each protocol here has a local class, which the service's routes call too, and a remote one.
"""
