"""No page drifts from the product. The guides' commands also run, in federate/test_guides.py."""

import contextlib
import functools
import re
import shutil
import tomllib

import pytest
import typer
from manual import FENCED, PAGES, ROOT, blocks_of, files_of, text_of, words_of
from safsim.federate.cli.main import app
from safsim.federate.cli.overview import SECTIONS
from safsim.federate.launch.running import listed
from safsim.protocol.documents import validate
from safsim.scenarios import Scenario, load_scenario
from safsim.scenarios.network import build_network

SAFSIM = typer.main.get_command(app)
OTHERS_OPTIONS = {"cluster": {"--dashboard-address", "--worker-port", "--nanny-port"}}  # Dask's

each_page = pytest.mark.parametrize("page", PAGES)


def prose_of(page):
    return FENCED.sub("", text_of(page))


def spans_of(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_named_by(words):
    """And the words that follow its name."""
    command = SAFSIM
    while words and hasattr(command, "commands") and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        command, words = command.commands[words[0]], words[1:]
    return command, words


@functools.cache
def options_under(command):
    own = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
    return own.union({"--help"}, *map(options_under, getattr(command, "commands", {}).values()))


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.is_file(), file
        assert not anchor or anchor in anchors_in(target), f"{file}#{anchor}"
    folders = "benchmarks|protocol|scenarios|entities|learner|federate|tests"
    for path in re.findall(rf"(?<![\w/.])(?:{folders})/[\w/]+\.py", text_of(page)):
        assert (ROOT / path).is_file(), path


def test_the_readme_leads_to_every_page_and_the_help_to_every_command():
    assert set(re.findall(r"\(docs/(\w+)\.md", text_of("README"))) == PAGES.keys() - {"README"}
    shown = [name for name, command in SAFSIM.commands.items() if not command.hidden]
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(shown)


@each_page
def test_command_lines_parse(page):
    lines = [line for block in blocks_of(page, "sh") for line in block.text.splitlines()]
    lines += re.findall(r"^    (safsim .*)", prose_of(page), re.M)
    for words in (words_of(line) for line in lines if line.startswith("safsim ")):
        command, arguments = command_named_by(words[1:])
        with listed("tcp://127.0.0.1:5600", "an exercise to join"), contextlib.suppress(typer.Exit):
            command.make_context(words[1], arguments)


@each_page
def test_the_commands_and_options_in_the_text_exist(page):
    for words in map(str.split, spans_of(page)):
        if words[0] == "safsim" or words[0].startswith("--"):
            command, _ = command_named_by(words[1:] if words[0] == "safsim" else [])
            named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", " ".join(words)))
            assert named - OTHERS_OPTIONS.get(page, set()) <= options_under(command), words


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page, "toml")])
def test_scenarios_load(page, tmp_path):
    """A part of one is given a map. Of one that names a file, only the keys are checked."""
    for block in blocks_of(page, "toml"):
        table = tomllib.loads(block.text)
        if {"file", "heights"} & table.get("map", {}).keys():
            validate(Scenario, table | {"map": {"file": "town.osm"} | table["map"]}, page)
        else:
            (path := tmp_path / "example.toml").write_text("map.grid = {}\n" * ("map" not in table) + block.text)
            assert len(build_network(load_scenario(path)).lanes)


@pytest.fixture(scope="module")
def inputs(cli, tmp_path_factory, learned_path, training_log):
    """The files that the examples read."""
    march = tmp_path_factory.mktemp("inputs") / "march.mcap"
    cli("run", "road-march", "--lockstep", "--duration", 120, "--vehicles", 0, "--record", march)
    march.with_name("drive.csv").write_text("".join(training_log.read_text().splitlines(keepends=True)[:2000]))
    shutil.copy(march, march.with_name("drive.mcap"))
    shutil.copy(learned_path, march.with_name("agent.json"))
    return march.parent


SCRIPTS = {
    f"{page}-{number}": block.text
    for page in PAGES
    for number, block in enumerate(blocks_of(page, "python"), 1)
    if block.text not in files_of(page).values()
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_python_runs_and_prints_what_it_says(name, inputs, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "own"))
    exec(compile(SCRIPTS[name], name, "exec"), {})
    printed = capsys.readouterr().out.splitlines()
    assert printed and set(re.findall(r"# prints (.*)", SCRIPTS[name])) <= set(printed)
