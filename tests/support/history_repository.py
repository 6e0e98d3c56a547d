"""A repository whose history has one commit of each kind that mining must tell apart."""

from support.git import commit_all, run_git

PAGES = '''"""Pagination."""


def count_pages(rows, size):
    return (len(rows) + size - 1) // size
'''
GET_PAGE = """

def get_page(rows, number, size):
    start = number * size
    return rows[start : start + size - 1]
"""
FIND_USER = """def find_user(users, name):
    user = users.get(name)
    return user.email.upper()
"""
DESCRIBE_USER = """

def describe_user(users, name):
    user = users.get(name)
    if user is None:
        raise KeyError(name)
    if not user.is_active:
        return None
    return user.display_name.strip()
"""
TAX = "def compute_tax(amount, rate):\n    return round(amount * rate / 10)\n"
INVOICE = "def compute_total(amount, tax):\n    total = amount - tax\n    return total\n"


class HistoryRepository:
    def __init__(self, directory):
        self.directory, self.hashes = directory, {}
        directory.mkdir(parents=True, exist_ok=True)
        run_git(directory, "init", "-qb", "main")

    def commit_changes(self, label, message, changes):
        """Commit `changes`, which map a path to its new text or to an (old, new) replacement."""
        for name, change in changes.items():
            path = self.directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(change if isinstance(change, str) else path.read_text("utf-8").replace(*change), "utf-8")
        self.hashes[label] = commit_all(self.directory, message)


def create_history(directory):
    repository = HistoryRepository(directory)
    commit = repository.commit_changes
    commit("root", "Start", {"shop/pages.py": PAGES, "shop/users.py": FIND_USER, "README.md": "A shop.\n"})
    commit("get_page", "Add get_page (#4)", {"shop/pages.py": PAGES + GET_PAGE, "README.md": "A paged shop.\n"})
    commit(
        "reformat",
        "Rename a variable",
        {
            "shop/users.py": FIND_USER.replace("user ", "entry ")
            .replace("user.", "entry.")
            .replace("find_entry", "find_user")
        },
    )
    run_git(directory, "checkout", "-qb", "billing")
    commit("tax", "wip", {"billing/tax.py": TAX})
    commit("invoice", "more", {"billing/invoice.py": INVOICE})
    run_git(directory, "checkout", "-q", "main")
    run_git(directory, "merge", "--no-ff", "billing", "-m", "Merge pull request #5 from billing\n\nAdd billing")
    repository.hashes["merge"] = run_git(directory, "rev-parse", "HEAD").strip()
    run_git(directory, "mv", "shop/pages.py", "shop/paging.py")
    commit("rename", "Move pages", {})
    page_test = {"tests/test_paging.py": "def test_last_row_is_kept():\n    assert True\n"}
    commit(
        "page_fix",
        "Fix the dropped last row of each page",
        {"shop/paging.py": ("start + size - 1", "start + size"), **page_test},
    )
    commit("user_fix", "Fix the case of addresses", {"shop/users.py": ("upper", "lower")})
    commit(
        "billing_fix",
        "Fix the totals",
        {"billing/tax.py": ("/ 10", "/ 100"), "billing/invoice.py": ("- tax", "+ tax")},
    )
    commit("docs", "Fix the introduction", {"README.md": "The paged shop.\n"})
    commit("comment", "Fix a misleading summary", {"shop/paging.py": ("Pagination.", "Pages of rows.")})
    commit(
        "typing",
        "Fix count_pages",
        {"shop/paging.py": ("count_pages(rows, size)", "count_pages(rows: list, size: int)")},
    )
    commit("clean", "Describe users", {"shop/users.py": ("lower()\n", "lower()\n" + DESCRIBE_USER)})
    return repository
