import platform

from latentmdp import caches


def test_a_job_on_another_machine_gets_its_own_cache_and_the_users_flags(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setattr(caches, "_ROOM", 0)
    flags = "--tf_xla_auto_jit=2"
    for machine in ("login", "node7"):
        monkeypatch.setattr(platform, "node", lambda name=machine: name)
        flags = caches.xla_flags(flags)
    assert "login" not in flags.replace(str(tmp_path), "")
    assert flags.count("node7") == 1 and flags.endswith('" --tf_xla_auto_jit=2')


def test_without_a_place_for_it_nothing_is_cached(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert caches.xla_flags("--mine") == "--mine"
