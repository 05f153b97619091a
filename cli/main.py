import typer
from .train import train
app = typer.Typer()
app.command()(train)
@app.command()
def x() -> None: ...
def main() -> None: app()
