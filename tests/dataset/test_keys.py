import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from flawbench.core.records import Edit, Flaw, KeyFile
from flawbench.dataset.keys import read_keys, render_key


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.builds(Edit, st.text(min_size=1), st.text()), min_size=1, max_size=3), st.text())
def test_rendered_key_round_trips(tmp_path_factory, edits, expect):
    root = tmp_path_factory.mktemp("keys")
    flaw = Flaw(id="f", kind="c", expect=f"e{expect}", edits=tuple(edits))
    key = KeyFile(path="answer_keys/a.toml", source="a.md", flaws=(flaw, msgspec.structs.replace(flaw, id="g")))
    (root / "answer_keys").mkdir()
    (root / key.path).write_bytes(render_key(key).encode())
    assert read_keys(root, []) == [key]
