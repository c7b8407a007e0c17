import json
import re

from latentmdp import report
from latentmdp.studies.jobs import Job
from tests.helpers import STORED
from tests.studies.reports.made_up import add, add_job, table

HOSTILE = '=HYPERLINK("x") <script>$\\oops$</script>'


def evaluations(final):
    angles = {"eval/return/angle_-45": final - 10, "eval/return/angle_+0": final + 10}
    return [{"eval/return": 1.0}, {"eval/return": final} | angles]


def test_a_running_study_with_awkward_names(tmp_path):
    finals = {"plain": [100.0, 300.0, 5000.0], HOSTILE: [200.0, 400.0, 5000.0]}
    for index, (method, scores) in enumerate(finals.items()):
        for seed, score in enumerate(scores):
            job = Job(tmp_path, f"m{index}/t/seed{seed}", method, "walker_stand", seed, 200)
            job.save()
            binding = f"SAC.max_shift = {index}\ntrain.num_frames = 200"
            add(job.folder.path, "sac", seed, evaluations(score), binding, finished=seed < 2)
    job.file(".state").write_text("failed\n<b>NaN</b>")
    assert report.main([f"--root_dir={tmp_path}"]) == 0

    inert = f"'{HOSTILE}"
    assert [(row[0], *row[2:]) for row in table(tmp_path, "scores")] == [
        (inert, "2", "300.0", "200.0", "400.0"),
        ("plain", "2", "200.0", "100.0", "300.0"),
    ]
    assert table(tmp_path, "improvement")[0][:3] == ["plain", inert, "0.25"]
    assert table(tmp_path, "angles")[0][2:] == ["-45.0", "290.0", "190.0", "390.0"]
    assert table(tmp_path, "settings") == [["SAC.max_shift", "1", "0"]]
    page = (tmp_path / "report.html").read_text()
    assert "4 finished, 1 failed, 1 stopped" in page
    assert not re.search("<script|<b>", page)
    assert "&lt;script&gt;$\\oops$" in page
    assert all(source.startswith("data:") for source in re.findall('src="(.*?)"', page))
    links = re.findall('href="(.*?)"', page)
    assert sorted(tmp_path / link for link in links) == sorted(tmp_path.glob("report/[!.]*"))
    assert (tmp_path / "report/iqm.pdf").read_bytes().startswith(b"%PDF")


def test_other_folders_and_files_are_left_alone(tmp_path, capsys):
    assert report.main([f"--root_dir={tmp_path}"]) == 2
    assert "holds no run" in capsys.readouterr().err
    (tmp_path / "report.html").write_text("mine")
    assert report.main([f"--root_dir={STORED}", f"--output_dir={tmp_path}"]) == 2
    assert (tmp_path / "report.html").read_text() == "mine"


def test_tables_for_a_paper_follow_the_studys_order_and_keep_names_as_text(tmp_path):
    for place, method in enumerate(["[z] 100% $_", "a"]):
        for seed, score in enumerate([100.0, 200.0, 300.0]):
            job = Job(tmp_path, f"m{place}/t/seed{seed}", method, "walker", seed, 200, place=place)
            job.save()
            lines = [{"eval/return": 1.0}, {"eval/return": score, "eval/return/fog": -score / 100}]
            add(job.folder.path, "sac", seed, lines, f"SAC.max_shift = {place}")
    later = job.folder.path / "evaluations/200-abc/evaluation.json"
    later.parent.mkdir(parents=True)
    later.write_text(json.dumps({"conditions": ["dark"], "eval/return/dark": 7}))
    assert report.main([f"--root_dir={tmp_path}"]) == 0
    # The standard error is 100 / √3, and Student's t for three seeds is 4.303.
    assert table(tmp_path, "conditions") == [
        ["[z] 100% $_", "200 ± 248 (3)", "−2.00 ± 2.48 (3)", "", "99.0"],
        ["a", "200 ± 248 (3)", "−2.00 ± 2.48 (3)", "7.00 (1)", "99.0"],
    ]
    row = r"{[}z{]} 100\% \$\_ & 200 $\pm$ 248 (3) \\"
    assert row in (tmp_path / "report/table.tex").read_text().splitlines()
    shares = [round(float(row[2]), 2) for row in table(tmp_path, "profiles") if row[0] == "a"]
    assert shares == [0.67, 0.33, 0]
    assert table(tmp_path, "curves")[-1] == ["a", "walker", "2", "eval/return", "200", "300.0"]


def test_a_report_on_another_metric_replaces_the_last(tmp_path):
    for method, score in {r"$\beta$-VAE": 0.5, "b": 0.25}.items():
        add_job(tmp_path, method, 0, [{"probe/pose_r2": score}, {"eval/return": 1 - score}])
    assert report.main([f"--root_dir={tmp_path}"]) == 0
    assert (tmp_path / "report/probe_pose_r2.pdf").exists()
    assert report.main([f"--root_dir={tmp_path}", "--metric=probe/pose_r2"]) == 0
    assert not (tmp_path / "report/probe_pose_r2.pdf").exists()
    assert re.findall("<strong>(.*?)<", (tmp_path / "report.html").read_text()) == ["0.500 (1)"]
    assert r"$\beta$-VAE & \textbf" in (tmp_path / "report/table.tex").read_text()
