"""Loans for a community tool library, kept in SQLite.

Days are datetime.date values, stored as ISO text. Money is in pence.
"""

import sqlite3
from datetime import date, timedelta

LOAN_DAYS = 14
FINE_PER_DAY = 50
MAX_FINE = 1500

SCHEMA = """
CREATE TABLE IF NOT EXISTS tools (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS loans (
    id INTEGER PRIMARY KEY,
    tool_id INTEGER NOT NULL REFERENCES tools(id),
    member TEXT NOT NULL,
    due TEXT NOT NULL,
    returned TEXT,
    fine INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX IF NOT EXISTS one_open_loan
    ON loans(tool_id) WHERE returned IS NULL;
"""


class LoanError(Exception):
    """The request breaks a rule of the library."""


def connect(path):
    db = sqlite3.connect(path)
    db.execute("PRAGMA foreign_keys = ON")
    db.executescript(SCHEMA)
    return db


def add_tool(db, name):
    with db:
        return db.execute("INSERT INTO tools (name) VALUES (?)", (name,)).lastrowid


def lend(db, tool_id, member, today):
    """Open a loan and return its id. Raise LoanError if the tool is unknown or out."""
    due = today + timedelta(days=LOAN_DAYS)
    try:
        with db:
            return db.execute(
                "INSERT INTO loans (tool_id, member, due) VALUES (?, ?, ?)",
                (tool_id, member, due.isoformat()),
            ).lastrowid
    except sqlite3.IntegrityError as exc:
        raise LoanError(f"tool {tool_id} cannot be lent") from exc


def fine_for(due, returned):
    """Charge for each day after the due day, up to MAX_FINE. Early returns are free."""
    days_late = max(0, (returned - due).days)
    return min(days_late * FINE_PER_DAY, MAX_FINE)


def take_back(db, loan_id, today):
    """Close a loan and return its fine. Raise LoanError if it is not open."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        row = db.execute(
            "SELECT due FROM loans WHERE id = ? AND returned IS NULL", (loan_id,)
        ).fetchone()
        if row is None:
            raise LoanError(f"loan {loan_id} is not open")
        fine = fine_for(date.fromisoformat(row[0]), today)
        db.execute(
            "UPDATE loans SET returned = ?, fine = ? WHERE id = ?",
            (today.isoformat(), fine, loan_id),
        )
    return fine


def overdue(db, today):
    """List (member, due) for open loans whose due day has passed, oldest first."""
    return db.execute(
        "SELECT member, due FROM loans WHERE returned IS NULL AND due < ? ORDER BY due",
        (today.isoformat(),),
    ).fetchall()


def total_fines(db, member):
    """Return all that a member has been fined, or 0 if they have no loans."""
    return db.execute(
        "SELECT COALESCE(SUM(fine), 0) FROM loans WHERE member = ?", (member,)
    ).fetchone()[0]


def popularity(db):
    """List (name, times lent) for every tool, with 0 for those never lent."""
    return db.execute(
        "SELECT t.name, COUNT(l.id) AS times FROM tools t "
        "LEFT JOIN loans l ON l.tool_id = t.id "
        "GROUP BY t.id ORDER BY times DESC, t.name"
    ).fetchall()
