"""The Python functions. They take the fields of a REST request, and any model as an object."""
