"""Passes on sources/tool_loans.py and fails on each of its flaws. Run it from the bench directory."""

import runpy
import sqlite3
import unittest
from datetime import date

loans = runpy.run_path("sources/tool_loans.py")


class ToolLoans(unittest.TestCase):
    def setUp(self):
        db = sqlite3.connect(":memory:")
        self.addCleanup(db.close)
        self.ledger = loans["Ledger"](db)
        self.ledger.add("drill")

    def test_a_name_is_data_and_not_sql(self):
        self.ledger.lend("drill", "O'Neill", date(2026, 3, 1))
        self.assertEqual(self.ledger.held_by("O'Neill"), ["drill"])

    def test_an_unknown_tool_is_a_loan_error(self):
        self.assertIsNone(self.ledger.due_date("drill"))
        with self.assertRaises(loans["LoanError"]):
            self.ledger.due_date("lathe")

    def test_a_fine_grows_from_nothing_to_its_cap(self):
        fines = [loans["fine_pence"](date(2026, 3, 2), date(2026, 3, day)) for day in (1, 2, 5, 31)]
        self.assertEqual(fines, [0, 0, 150, 1000])


if __name__ == "__main__":
    unittest.main()
