"""What every page shares: escaping, inlined assets, and a content security policy that allows only those assets."""

from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING

from flawbench.core.formatting import format_count, format_percent
from flawbench.reporting.blocks import Block
from flawbench.reporting.escaping import escape_control_characters
from flawbench.reporting.html.plots import build_line_chart

if TYPE_CHECKING:
    from jinja2 import Environment


def render_blocks_page(title: str, blocks: Iterable[Block]) -> str:
    """Return a complete page of `blocks`, with no script."""
    return render_template("page.html", ["page.css"], [], title=title, blocks=list(blocks))


def render_template(template_name: str, styles: Iterable[str], scripts: Iterable[str], **context: object) -> str:
    """Render `template_name` with `context`, inlining the assets named in `styles` and `scripts`."""
    style, script = ("".join(map(_read_asset, names)) for names in (styles, scripts))
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; style-src {_format_hash_source(style)}"
    if script:
        policy += f"; script-src {_format_hash_source(script)}; require-trusted-types-for 'script'"
    template = _get_environment().get_template(template_name)
    return escape_control_characters(template.render(policy=policy, style=style, script=script, **context))


def _read_asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _format_hash_source(content: str) -> str:
    return f"'sha256-{b64encode(sha256(content.encode()).digest()).decode()}'"


@cache
def _get_environment() -> Environment:
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_read_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "get_type_name": lambda block: type(block).__name__,
        "build_line_chart": build_line_chart,
        "format_percent": format_percent,
        "format_count": format_count,
    }
    return environment
