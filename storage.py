"""Where users' files live, and how they are written."""

import os
import uuid
from pathlib import Path

import platformdirs


def home() -> Path:
    """The folder of uploaded states and the user's checkpoints."""
    chosen = os.environ.get("TANGENTSCOPE_HOME")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("tangentscope")


def write_atomically(path: Path, content: bytes) -> None:
    """Write so that a reader, or a crash, finds the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
