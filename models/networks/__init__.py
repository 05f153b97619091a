"""The architectures that tangentscope trains and bundles."""
