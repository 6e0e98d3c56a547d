"""Loans and late fees for a community tool library. Money is in cents."""

import csv
from dataclasses import dataclass
from datetime import date, timedelta

LOAN_DAYS = 14
MAX_LOANS = 3
MAX_RENEWALS = 2
DAILY_FEE = 50
FEE_CAP = 1500


class LendingError(Exception):
    """A request broke one of the library's rules."""


@dataclass
class Loan:
    tool: str
    member: str
    due: date
    renewals: int = 0


def late_fee(due, returned):
    """Return the fee for a loan: never negative, never above FEE_CAP."""
    days_late = max(0, (returned - due).days)
    return min(days_late * DAILY_FEE, FEE_CAP)


class Library:
    def __init__(self, tools):
        self._tools = set(tools)
        self._loans = {}
        self._balances = {}

    def loans_for(self, member):
        """Return the member's open loans, soonest due first."""
        mine = [loan for loan in self._loans.values() if loan.member == member]
        return sorted(mine, key=lambda loan: loan.due)

    def check_out(self, tool, member, today):
        """Lend a free tool. A member may hold at most MAX_LOANS at once."""
        if tool not in self._tools:
            raise LendingError(f"unknown tool: {tool}")
        if tool in self._loans:
            raise LendingError(f"{tool} is already on loan")
        if len(self.loans_for(member)) >= MAX_LOANS:
            raise LendingError(f"{member} has too many loans")
        loan = Loan(tool, member, today + timedelta(days=LOAN_DAYS))
        self._loans[tool] = loan
        return loan

    def renew(self, tool, today):
        """Extend a loan that is not overdue, at most MAX_RENEWALS times."""
        loan = self._open_loan(tool)
        if today > loan.due:
            raise LendingError("an overdue loan cannot be renewed")
        if loan.renewals >= MAX_RENEWALS:
            raise LendingError("no renewals left")
        loan.due += timedelta(days=LOAN_DAYS)
        loan.renewals += 1
        return loan.due

    def check_in(self, tool, today):
        """Close a loan and add any late fee to what the member owes."""
        loan = self._open_loan(tool)
        fee = late_fee(loan.due, today)
        self._balances[loan.member] = self.balance(loan.member) + fee
        del self._loans[tool]
        return fee

    def balance(self, member):
        return self._balances.get(member, 0)

    def pay(self, member, cents):
        """Record a payment and return what is still owed."""
        if not 0 < cents <= self.balance(member):
            raise LendingError("payment must be positive and within the balance")
        self._balances[member] -= cents
        return self._balances[member]

    def utilisation(self):
        """Return the share of tools on loan, from 0.0 to 1.0."""
        if not self._tools:
            return 0.0
        return len(self._loans) / len(self._tools)

    def export_overdue(self, path, today):
        """Write the overdue loans to a CSV file, replacing its contents."""
        with open(path, "w", newline="", encoding="utf-8") as handle:
            writer = csv.writer(handle)
            writer.writerow(["tool", "member", "fee_cents"])
            for loan in self._loans.values():
                if today > loan.due:
                    writer.writerow([loan.tool, loan.member, late_fee(loan.due, today)])

    def _open_loan(self, tool):
        if tool not in self._loans:
            raise LendingError(f"{tool} is not on loan")
        return self._loans[tool]
