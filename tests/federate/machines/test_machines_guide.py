from manual import files_of, guide_of


def test_run_on_three_machines(lab):
    (lab.launcher.folder / "three.toml").write_text(files_of("machines")["three.toml"])
    checked, ran = (lab.launcher.safsim(*words[1:]).finish().out for words, _ in guide_of("machines"))
    assert all(f"reach    through ssh {host}" in checked for host in ("alpha", "bravo"))
    assert "3,000 vehicle steps" in ran
