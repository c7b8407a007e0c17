from latentmdp import report
from latentmdp.storage import kept_code
from latentmdp.studies.reports import results
from tests.studies.reports.made_up import add, returns


def test_seeds_with_different_code_are_not_averaged(tmp_path, capsys):
    for seed, text in enumerate([b"weight = 1", b"weight = 1", b"weight = 2"]):
        add(tmp_path / str(seed), "sac", seed, returns(seed))
        kept_code.write(tmp_path / str(seed) / "code", {"my_loss.py": text})
    assert report.main([f"--root_dir={tmp_path}"]) == 2
    assert "differ in my_loss.py" in capsys.readouterr().err
    kept_code.write(tmp_path / "2/code", {"my_loss.py": b"weight = 1", "another.py": b""})
    assert sum(result.counts for result in results.collect(tmp_path)) == 3
