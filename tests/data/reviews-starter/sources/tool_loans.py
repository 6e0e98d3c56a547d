"""Loans of a community tool library, kept in SQLite. Each tool has a unique name."""

import sqlite3
from datetime import date, timedelta

LOAN_PERIOD = timedelta(days=14)
FINE_PENCE_PER_DAY = 50
MAX_FINE_PENCE = 1000

SCHEMA = """
CREATE TABLE IF NOT EXISTS tools (
    name TEXT NOT NULL PRIMARY KEY,
    borrower TEXT,
    due TEXT,
    CHECK ((borrower IS NULL) = (due IS NULL))
)
"""


class LoanError(Exception):
    """The request does not fit the state of the library."""


def fine_pence(due: date, returned: date) -> int:
    """The fine for each day after the due date, up to MAX_FINE_PENCE in all."""
    days_late = max((returned - due).days, 0)
    return min(days_late * FINE_PENCE_PER_DAY, MAX_FINE_PENCE)


class Ledger:
    """The caller owns the connection, and gives it to this ledger alone, on one thread."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        with db:
            db.execute(SCHEMA)

    def add(self, tool: str) -> None:
        """Put a new tool on the shelf."""
        with self._db:
            added = self._db.execute("INSERT INTO tools (name) VALUES (?) ON CONFLICT DO NOTHING", (tool,))
        if added.rowcount == 0:
            raise LoanError(f"there is already a tool called {tool!r}")

    def lend(self, tool: str, member: str, today: date) -> date:
        """Lend a tool that is on the shelf, and return the date on which it is due."""
        due = today + LOAN_PERIOD
        with self._db:
            lent = self._db.execute(
                "UPDATE tools SET borrower = ?, due = ? WHERE name = ? AND borrower IS NULL",
                (member, due.isoformat(), tool),
            )
        if lent.rowcount == 0:
            raise LoanError(f"{tool!r} is unknown or already on loan")
        return due

    def take_back(self, tool: str, member: str) -> None:
        """End this member's loan of the tool."""
        with self._db:
            ended = self._db.execute(
                "UPDATE tools SET borrower = NULL, due = NULL WHERE name = ? AND borrower = ?",
                (tool, member),
            )
        if ended.rowcount == 0:
            raise LoanError(f"{tool!r} is not on loan to {member!r}")

    def due_date(self, tool: str) -> date | None:
        """When the tool is due back, or None if it is on the shelf."""
        row = self._db.execute("SELECT due FROM tools WHERE name = ?", (tool,)).fetchone()
        if row is None:
            raise LoanError(f"there is no tool called {tool!r}")
        (due,) = row
        return None if due is None else date.fromisoformat(due)

    def held_by(self, member: str) -> list[str]:
        """The tools on loan to a member, whose name is given as typed at the kiosk."""
        rows = self._db.execute("SELECT name FROM tools WHERE borrower = ? ORDER BY name", (member,))
        return [name for (name,) in rows]

    def overdue(self, today: date) -> list[tuple[str, str]]:
        """Each late tool and its borrower, longest overdue first. A tool due today is not late."""
        rows = self._db.execute(
            "SELECT name, borrower FROM tools WHERE due < ? ORDER BY due, name",
            (today.isoformat(),),
        )
        return [(name, borrower) for name, borrower in rows]
