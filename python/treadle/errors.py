"""The exceptions that Treadle raises. Each is also the built-in exception that is nearest to it."""


class Error(Exception):
    """The base of them all. The message says what was wrong, where, and what to do."""


class InvalidArgumentError(Error, ValueError):
    """The call asks for something that makes no sense."""


class InvalidDataError(Error, ValueError):
    """A file, a text or a value is malformed."""


class UnsupportedError(Error, NotImplementedError):
    """Something is well formed, but Treadle does not implement it."""


class NotFoundError(Error, FileNotFoundError):
    """A file, a model or a part of one is not there."""


class LimitError(Error, RuntimeError):
    """Memory, the context or a parser's bound is exceeded."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class NetworkError(Error, ConnectionError):
    """A download failed."""


class NumericError(Error, ArithmeticError):
    """A result is not finite."""
