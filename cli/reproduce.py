"""`tangentscope reproduce`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import RequestError
from ..storage import write_atomically
from . import options


def reproduce(
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("figures"),
    figure: Annotated[
        list[str] | None, typer.Option(help="Only this one: 1 to 19, or E1 to E5.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[ROLE=]MODEL",
            help="Use this model in place of its equation's, or of the bundled model ROLE.",
        ),
    ] = None,
    device: options.Device = None,
    plugin: options.Plugins = None,
) -> None:
    """Compute the paper's figures as PNG, SVG and CSV, and test its claims."""
    from ..paper.claims import claims, claims_table
    from ..paper.experiments import Experiments
    from ..paper.figures import FIGURES
    from ..plots import static
    from ..plots.documents import Embedded, render

    options.import_plugins(plugin or [])
    chosen = list(dict.fromkeys(name.upper().lstrip("0") for name in figure or FIGURES))
    if any(name not in FIGURES for name in chosen):
        raise RequestError(f"--figure takes 1 to 19 or E1 to E5, got {', '.join(figure or [])}")
    lab = Experiments(_by_role(model or [], device or "auto"), device or "auto")
    out.mkdir(parents=True, exist_ok=True)

    pictures = []
    with options.progress("Figures") as update:
        for done, name in enumerate(chosen):
            update(done, len(chosen), f"(at {name})")
            sheet = FIGURES[name](lab)
            drawn = static.draw(sheet)
            png = static.encode(drawn, "png")
            csv = sheet.table().to_csv().encode()
            files = {"png": png, "svg": static.encode(drawn, "svg"), "csv": csv}
            for suffix, content in files.items():
                write_atomically(out / f"figure-{name:0>2}.{suffix}", content)
            pictures.append(Embedded.of(replace(sheet, title=f"Figure {name}. {sheet.title}"), png))
        update(len(chosen), len(chosen))
    if figure:  # a whole run's report in the same folder stays as it is
        options.messages.print(f"Wrote figure {', '.join(chosen)} to {out}")
        return
    tested = claims(lab)
    metadata = {role: each.metadata for role, each in lab.models.items()}
    used = {role: f"{each.name}, SHA-256 {each.sha256}" for role, each in metadata.items()}
    write_atomically(out / "claims.csv", claims_table(tested).to_csv().encode())
    title = "The spectral audit, reproduced"
    page = render("reproduction.html", title=title, pictures=pictures, claims=tested, models=used)
    write_atomically(out / "report.html", page.encode())
    for claim in tested:
        options.out.print(f"{claim.verdict}  {claim.statement}: {claim.measured}", soft_wrap=True)
    options.messages.print(f"Wrote {out / 'report.html'}")


def _by_role(specs: list[str], device: str) -> dict[str, Any]:
    from ..models.loading import model_of

    models = {}
    for spec in specs:
        role, _, source = spec.rpartition("=")
        if Path(spec).exists():  # a path may hold an equals sign
            role, source = "", spec
        in_code = ":" in source and not Path(source).exists()
        model = options.model_of(f"own-{role}={source}", device) if in_code else source
        loaded = model_of(model, device)
        role = role or loaded.metadata.equation or ""
        if not role:
            raise RequestError(
                f"{source} does not name its equation; write --model burgers={source}"
            )
        if role in models:
            raise RequestError(f"two models are given for {role}; name a role, as in ROLE=MODEL")
        models[role] = loaded
    return models
