"""Errors that the user can fix."""


class UserError(Exception):
    """Invalid input or settings. The message states the cause and the fix, and is shown without a traceback."""


class RunError(UserError):
    """A failure that the input did not cause, such as a full disk. Finished work is kept, and a rerun resumes."""
