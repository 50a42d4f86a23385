"""The endpoints through which an outside agent reaches its run's tools and model."""
