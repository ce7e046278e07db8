import re
from pathlib import Path

from dcar_worker import console
from dcar_worker.console.pages import TEXTS

TEMPLATES = Path(console.__file__).parent / "templates"


def flat(table, prefix=""):
    for name, value in table.items():
        yield from (
            flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )


def test_both_languages_have_the_same_texts_with_the_same_blanks():
    english, chinese = ({k: v.count("{}") for k, v in flat(TEXTS[name])} for name in ("en", "zh"))
    assert english == chinese


def test_every_text_that_a_template_names_exists():
    named = set()
    for template in TEMPLATES.iterdir():
        source = template.read_text("utf-8")
        if alias := re.search(r"set words[^=]*= (t\.\w+)", source):
            source = source.replace("words.", f"{alias[1]}.")
        named |= set(re.findall(r"\bt\.(\w+\.(?!get\(|items\()\w+)", source))
    assert len(named) > 100
    assert named <= dict(flat(TEXTS["en"])).keys()
