"""The Panel page. It gets every number from the REST API."""
