"""The error that users see without a traceback."""

USAGE_ERROR, TRY_AGAIN = 2, 75


class ShiftworkError(Exception):
    """A failure that the user can fix: what went wrong, then what to do."""

    def __init__(self, problem: str, *, remedy: str) -> None:
        self.problem = problem.rstrip(". \n")
        self.remedy = remedy
        super().__init__(f"{self.problem}. {remedy}{'' if remedy.endswith('?') else '.'}")

    @property
    def exit_code(self) -> int:
        return USAGE_ERROR
