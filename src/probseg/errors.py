"""What probseg raises and warns. Each message is one sentence or two: the cause, then the remedy."""


class ProbsegError(Exception):
    """A failure that the message explains, so that no traceback is needed."""


class InputError(ProbsegError, ValueError):
    """A file, array or option cannot be used. The command line exits with 2."""


class FitError(ProbsegError, RuntimeError):
    """The input was readable but no model could be fitted to it. The command line exits with 1."""


class ProbsegWarning(UserWarning):
    """Something about an input that the user should know, though the work can go on."""
