"""What is audited: the request, its defaults, and its states and operators."""
