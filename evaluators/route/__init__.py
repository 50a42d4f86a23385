"""A route's state, the order of its releases, and when its error budget burns."""
