"""A scripted model that drafts flaws and answers the checks on them."""

import re


def build_rulings(prompt, get_answer):
    """Return a reply with `get_answer(line)` for each numbered case in `prompt`."""
    cases = re.findall(r'^\{"id":(\d+),(.*)', prompt, re.MULTILINE)
    return {"rulings": [{"id": int(number), "answer": get_answer(line)} for number, line in cases]}


def answer_draft_prompt(prompt, proposals):
    """Draft `proposals`, confirm claims on a text that has one of their edits, and spot nothing by style."""
    if "<comments>" in prompt:
        edits = [edit for proposal in proposals for edit in proposal.get("edits", [proposal])]
        text = prompt.partition("<comments>")[0]
        is_edited = any(edit["replace"] in text if edit["replace"] else edit["find"] not in text for edit in edits)
        return build_rulings(prompt, lambda line: "yes" if is_edited else "no")
    if "excerpts.txt" in prompt:
        return build_rulings(prompt, lambda line: "no")
    return {"flaws": proposals} if "flaws to plant" in prompt else {"findings": []}


def script_drafts(provider, *proposals):
    provider.script = lambda request: answer_draft_prompt(request.prompt, list(proposals))
