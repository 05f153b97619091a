"""The `tangentscope` command: it parses arguments and puts the parts together."""
