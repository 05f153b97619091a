"""The service: routes, queue, cache and worker."""
