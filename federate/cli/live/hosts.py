"""Commands for exercises that span machines."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ....protocol.errors import InputError
from ..terminal import AsJson, NoBrowser, Plugins, announce_page, load_given_plugins

commands = typer.Typer()

ScenarioFile = Annotated[str, typer.Argument(metavar="SCENARIO", help="A TOML file, or a bundled name.")]


@commands.command()
def doctor(source: ScenarioFile, plugins: Plugins = None, as_json: AsJson = False) -> None:
    """Check that each of a scenario's hosts is ready for it, and say what to fix."""
    from ....scenarios import load_scenario
    from ...launch.doctor import examine

    load_given_plugins(plugins)
    findings = []
    for finding in examine(load_scenario(source)):
        findings.append(finding)
        if not as_json:
            print(
                f"{'ok ' if finding.ok else 'FIX'}  {finding.machine:<14} {finding.check:<8} {finding.text}", flush=True
            )
    faults = sum(not finding.ok for finding in findings)
    if as_json:
        print(json.dumps({"ok": not faults, "findings": [finding._asdict() for finding in findings]}))
    if faults:
        raise InputError(source, f"not ready, with {faults} to fix")


@commands.command()
def invite(
    source: ScenarioFile,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, its standby hosts that have none yet.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write each NAME.join.")] = Path(),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a machine's key and its file.")] = False,
) -> None:
    """Make reusable join files, with which other machines stand by for this one's exercises or join them."""
    from ....scenarios import load_scenario
    from ...launch.access import invite_machines

    paths = invite_machines(load_scenario(source), names or (), out, overwrite)
    print(*(f"Wrote {path}" for path in paths), sep="\n")
    print("Each holds a secret key. Move it to its machine, for `safsim standby FILE` or `--join FILE`.")


@commands.command()
def revoke(name: Annotated[str, typer.Argument(help="As it was given to `safsim invite`.")]) -> None:
    """Take a machine's key off the allow-list of the exercises that start from now on."""
    from ...launch.keyring import Keyring

    Keyring.open().revoke(name).save()
    print(f"Revoked {name}")


@commands.command()
def standby(
    join_file: Annotated[Path, typer.Argument(help="This machine's, from `safsim invite`.")],
    plugins: Plugins = None,
    no_browser: NoBrowser = False,
) -> None:
    """Start safsim's roles on this machine whenever its launcher asks, until Ctrl-C. It needs no SSH."""
    from ...launch.standby import stand_by
    from ...transport.keys import JoinFile

    invitation = JoinFile.read(join_file)
    load_given_plugins(plugins)
    stand_by(invitation, plugins or (), lambda name, url: announce_page(name, url, no_browser))


@commands.command(hidden=True)
def host() -> None:
    """What the launcher runs through ssh."""
    from ...roles.tether import play_role

    play_role("host")
