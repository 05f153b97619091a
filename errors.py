"""The exceptions that tangentscope raises on purpose."""


class TangentscopeError(Exception):
    """Base of every error whose message is written for the user."""


class RequestError(TangentscopeError, ValueError):
    """A field or argument is not allowed."""


class NotFoundError(RequestError):
    """No equation, model, state or job has that name."""


class CheckpointError(TangentscopeError, ValueError):
    """A checkpoint is cut, foreign or of a newer format."""


class ModelError(TangentscopeError):
    """A model cannot be called or differentiated in a way that gives a true picture."""


class SolverError(TangentscopeError):
    """The reference solver found no finite solution."""


class StateError(TangentscopeError, ValueError):
    """A file or formula does not hold one real periodic function."""


class StateTooLargeError(StateError):
    """A file, or what it declares or unpacks to, is over a limit."""


class AmbiguousStateError(StateError):
    """A file can be read in several ways; `option` set to one of `choices` settles it."""

    def __init__(self, message: str, option: str, choices: list[str]) -> None:
        super().__init__(message)
        self.option = option
        self.choices = choices
