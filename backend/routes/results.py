"""/results: saved reports, studies and cards."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response, UploadFile
from pydantic import BaseModel, Field

from ...diagnostics.listing import Listing
from ...formats.tscope import Header
from ..shelf import Shelf

routes = APIRouter(prefix="/results", tags=["Saved results"])


class Content(BaseModel):
    header: Header
    result: dict[str, Any] = Field(description="The report, the study or the card, as it is stored")


class Added(BaseModel):
    file: str


async def _shelf(request: Request) -> Shelf:
    shelf: Shelf = request.app.state.shelf
    return shelf


TheShelf = Annotated[Shelf, Depends(_shelf)]
FileName = Annotated[str, Query(description="As in the column `file`")]
Columns = Annotated[str, Query(description="With commas between")]


def _listing(
    shelf: TheShelf,
    find: Annotated[str, Query(description="Words that a row's texts must hold")] = "",
    latest: Annotated[bool, Query(description="Only the last epoch of each run")] = False,
    sort: Annotated[str, Query(description="A column; by model and epoch if none")] = "",
    descending: bool = False,
) -> Listing:
    return shelf.listing().narrowed(find, latest, sort, descending)


TheListing = Annotated[Listing, Depends(_listing)]


@routes.get("")
def list_results(listing: TheListing) -> Listing:
    return listing


@routes.get("/csv", response_class=Response)
def results_as_csv(listing: TheListing, columns: Columns = "") -> Response:
    """The table as CSV, with every column unless some are chosen."""
    return Response(listing.exported("csv", _parted(columns)), media_type="text/csv")


@routes.get("/latex", response_class=Response)
def results_as_latex(listing: TheListing, columns: Columns = "") -> Response:
    """The table as LaTeX, with the main columns unless others are chosen."""
    return Response(listing.exported("latex", _parted(columns)), media_type="text/x-tex")


@routes.get("/content", response_model=Content)
def read_result(shelf: TheShelf, file: FileName) -> Response:
    return Response(shelf.content(file), media_type="application/json")


@routes.post("")
def add_result(shelf: TheShelf, file: UploadFile) -> Added:
    return Added(file=shelf.add(file.filename or "", file.file.read()))


@routes.delete("", status_code=204)
def remove_result(shelf: TheShelf, file: FileName) -> None:
    """Remove a result that was added here."""
    shelf.remove(file)


def _parted(columns: str) -> list[str]:
    return [name for name in columns.split(",") if name]
