"""The docs' links and names exist, and the tutorial's commands work."""

import importlib
import re
import shlex
import shutil

import pytest

from latentmdp.config.names import Names, is_shipped
from latentmdp.studies import plan  # noqa: F401  # It imports all that can be bound.
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
PAGES += [
    x for folder in ("atari", "control", "gin_configs") for x in ROOT.glob(f"{folder}/**/*.md")
]
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda x: str(x.relative_to(ROOT)))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", [x for x in PAGES if x.stem != "CHANGELOG"], ids=lambda x: x.stem)
def test_every_config_and_binding_that_is_named_exists(page):
    text, names = page.read_text(), Names([])
    for path in re.findall(r"\b(?:gin_configs|examples|control|atari)/[\w/]+\.(?:gin|py)\b", text):
        assert (ROOT / path).exists() or (ROOT / "latentmdp/envs" / path).exists(), path
    configs = {path.stem for path in ROOT.glob("*/**/*.gin")}
    for name in re.findall(r"`([a-z]\w*_(?:walker|atari|deepmdp)\w*)`", text):
        assert name in configs, name
    classes = {x.name: x.selector for x in names.all().values() if is_shipped(x)}
    for owner, parameter in re.findall(r"(?<![\w./@])(\w+)\.([a-z_]+)\b(?![.(*])", text):
        if owner in classes and parameter not in ("py", "txt"):
            assert parameter in names.parameters(classes[owner]), f"{owner}.{parameter}"


def test_the_tutorial_works_at_tiny_sizes(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    short = ["num_frames = 64", "warmup_frames = 56", "batch_size = 4", "eval_episodes = 1"]
    short = [f"--gin_param=train.{binding}" for binding in [*short, "num_workers = 0"]]
    extra = {
        "train --gin_file=gin_configs/demo.gin": [
            *short,
            "--gin_param=ControlEnv.episode_frames=40",
        ],
        "train --gin_file=examples/catch.gin": short,
        "sweep --gin_file=compare.gin": [*short, "--gin_param=Study.seeds = [0]"],
    }
    for block in re.findall(
        r"```\w*\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    ):
        if block.startswith("# "):
            (tmp_path / block.split()[1]).write_text(block)
            continue
        _, _, module, *arguments = shlex.split(block)
        more = extra.get(f"{module.removeprefix('latentmdp.')} {arguments[0]}", [])
        assert importlib.import_module(module).main([*arguments, *more]) == 0, block
    assert next(tmp_path.glob("runs/demo/evaluations/*/imagination.mp4"))
    assert "loss/guess" in (tmp_path / "runs/guess/metrics.jsonl").read_text()
    assert "With my loss" in (tmp_path / "runs/compare/report.html").read_text()
