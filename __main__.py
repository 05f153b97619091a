import sys

# Absolute, because mypy also meets this file as the top-level `__main__`.
from tangentscope.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
