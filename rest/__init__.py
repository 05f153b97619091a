"""The requests that the service, the page and the command line exchange, and the jobs they make."""
