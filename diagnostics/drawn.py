"""What reports, studies and cards can all do: be saved and be drawn."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from .sections import Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Drawn(Section):
    """A result that has charts."""

    def __str__(self) -> str:
        return repr(self)  # pydantic would list every field

    def save(
        self, path: str | os.PathLike[str], *, labels: Mapping[str, Any] | None = None
    ) -> Path:
        """Write one file, which `load` opens. `labels` are your own numbers or texts to list it by.

        Example:
            >>> result = ts.rollout(net, data=runs)
            >>> path = result.save("net.tscope", labels={"epoch": 12})
        """
        saved = import_module(".saved", __package__)
        return cast(Path, saved.save(self, Path(path).expanduser(), labels))

    def figure(
        self, panel: str | None = None, ax: "Axes | None" = None, *, log_gains: bool = False
    ) -> "Figure":
        """Every chart of this result as one Matplotlib figure, or one of its `panels()`.

        With `ax`, the panel is drawn there in your own style, and the figure of `ax` is returned.

        Example:
            >>> report = ts.audit(net, truth=solver, states=states)
            >>> report.figure("gains").savefig("gains.pdf")
        """
        return cast("Figure", _plots().figure_of(self, panel, ax, log_gains=log_gains))

    def panels(self) -> list[str]:
        """The names that `figure` takes."""
        return [*_plots().panels_of(self)]


def _plots() -> Any:
    """The charts, which are imported only when needed because they are built on the results."""
    return import_module("..plots.panels", __package__)
