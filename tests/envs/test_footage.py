"""Which clips a folder gives, and that a run keeps to them."""

import json
import pickle
import resource
import shutil
import subprocess

import imageio.v2 as imageio
import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentmdp
from latentmdp import train
from latentmdp.envs.control.distractors import Stage, footage
from latentmdp.envs.control.distractors.background import Background
from latentmdp.envs.control.distractors.catalog import Catalog
from latentmdp.errors import UserError
from latentmdp.runs import opening
from latentmdp.storage.checkpoints import Checkpoints
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import tiny

STAGE = Stage("walker", 8, np.ones(3), np.ones((1, 3)))
DAVIS = [
    f"DAVIS/{kind}/480p/{clip}/0000{frame}.{suffix}"
    for kind, suffix in (("Annotations", "png"), ("JPEGImages", "jpg"))
    for clip in ("bear", "camel", "train")
    for frame in range(2)
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def taken(folder, split, count=None, catalog=None):
    paths = (catalog or Catalog()).take(str(folder), split, count)
    return [path.relative_to(folder).as_posix() for path in paths]


def photo(path, level):
    path.parent.mkdir(exist_ok=True)
    imageio.imwrite(path, np.full((4, 4, 3), level, np.uint8))


@pytest.mark.parametrize("start", ["", "DAVIS", "DAVIS/JPEGImages", "DAVIS/JPEGImages/480p"])
def test_davis_gives_its_photographs_in_its_own_split(tmp_path, start):
    touch(tmp_path, *DAVIS, "DAVIS/JPEGImages/Full-Resolution/bear/00000.jpg")
    (sets := tmp_path / "DAVIS/ImageSets/2017").mkdir(parents=True)
    (sets / "train.txt").write_text("bear\r\ntrain\r\n")
    (sets / "val.txt").write_text("camel\n")
    for split, clips in (("train", ["bear", "train"]), ("test", ["camel"])):
        found = Catalog().take(str(tmp_path / start), split, None)
        assert found == [tmp_path / "DAVIS/JPEGImages/480p" / clip for clip in clips]


@pytest.mark.parametrize(
    ("names", "training", "testing"),
    [
        ("a.mp4 b.mp4 c.mp4 d.mp4 cover.jpg", "a.mp4 b.mp4 c.mp4", "d.mp4"),
        ("x/a.mp4 x/a.jpg x/b.mp4 x/b.jpg x/cover.jpg", "x/a.mp4", "x/b.mp4"),
        ("x/cover.jpg x/a/1.png x/b/1.png __MACOSX/x/a.mp4 .b.mp4", "x/a", "x/b"),
        ("bear/1.jpg train/1.jpg walk/1.jpg", "bear train", "walk"),
        ("train/1.jpg train/2.jpg val/1.jpg", "train/1.jpg train/2.jpg", "val/1.jpg"),
        (
            "k400/train/__a.mp4 k400/train/-b.mp4 k400/val/c.mp4 k400/replacement/c.mp4 k400/a.csv",
            "k400/train/-b.mp4 k400/train/__a.mp4",
            "k400/val/c.mp4",
        ),
        (
            "k/train/training/a.mp4 k/train/yoga/b.mp4 k/val/testing/c.mp4",
            "k/train/training/a.mp4 k/train/yoga/b.mp4",
            "k/val/testing/c.mp4",
        ),
        ("a/train/1.mp4 a/val/2.mp4 b/val/3.mp4", "a/train/1.mp4", "a/val/2.mp4 b/val/3.mp4"),
    ],
)
def test_a_folder_gives_these_clips(tmp_path, names, training, testing):
    touch(tmp_path, *names.split())
    assert (taken(tmp_path, "train"), taken(tmp_path, "test")) == (
        training.split(),
        testing.split(),
    )


def test_dmc_gb_has_two_sets_and_neither_is_tested_on_after_training_on_it(tmp_path):
    easy = [f"data/video_easy/video{n}.mp4" for n in range(10)]
    hard = [f"data/video_hard/video{n}.mp4" for n in range(100)]
    touch(tmp_path, *easy, *hard, "data/color_easy.pt")
    assert (taken(tmp_path, "video_easy", 10), taken(tmp_path, "video_hard", 100)) == (easy, hard)
    assert len(taken(tmp_path / "data/video_easy", "video_easy", 10)) == 10
    taken(tmp_path, "train", 4, catalog := Catalog())
    with pytest.raises(UserError, match=r"video_easy/video0\.mp4 is trained on"):
        taken(tmp_path, "video_easy", 10, catalog)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("notes.txt", "which holds no video or image"),
        ("a.mp4 b.mp4 c.mp4", "only 1 of the 2 clips that Background.clips asks"),
        ("a.mp4 1.jpg 2.jpg 3.jpg", "holds 3 images beside other footage"),
        ("a.mp4 k/train/b.mp4", r"b\.mp4 is set apart .* but .*a\.mp4 is not"),
    ],
)
def test_a_folder_that_is_short_or_unclear_is_refused(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        taken(touch(tmp_path, *names.split()), "test", 2)


def test_a_path_that_leads_nowhere_is_refused(tmp_path):
    (tmp_path / "a.mp4").symlink_to("gone.mp4")
    causes = {" ": "is empty", tmp_path / "x": "no such folder", tmp_path: "a.mp4 is a link to no"}
    for path, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            Background(path=str(path)).prepare(STAGE)


def test_a_listed_folder_keeps_its_split_when_it_grows_or_moves(tmp_path):
    folder, catalog = touch(tmp_path / "old", "a.mp4", "b.mp4", "c.mp4"), Catalog()
    assert taken(folder, "train", None, catalog) == ["a.mp4", "b.mp4"]
    moved = touch(folder, "0.mp4", "1.mp4", "2.mp4").rename(tmp_path / "new")
    assert taken(moved, "test") == ["b.mp4", "c.mp4"]
    assert taken(moved, "test", None, catalog) == ["c.mp4"]
    (moved / "c.mp4").write_text("another film")
    with pytest.raises(UserError, match=r"c\.mp4 is gone or has changed"):
        taken(moved, "test", None, catalog)


@pytest.mark.parametrize("name", ["a [1].MP4", "a.mkv", "a.avi", "a.jpg", "a.png"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    path, frames = tmp_path / name, 1 if name.endswith("g") else 40
    make = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-f", "lavfi", "-i", "testsrc=s=64x64"]
    index_first = ["-movflags", "faststart"] * name.endswith("4")
    subprocess.run([*make, "-frames:v", str(frames), *index_first, path], check=True)
    assert footage.Clip(path, 8, 99).frames().shape == (frames, 8, 8, 3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(UserError, match="damaged or cut short") as refusal:
        footage.Clip(path, 8, 99)
    assert name in str(refusal.value)


def test_a_video_is_decoded_once_and_again_if_its_cache_is_cut(tmp_path, monkeypatch):
    imageio.mimsave(tmp_path / "a.mp4", [np.full((16, 16, 3), x, np.uint8) for x in (50, 200, 9)])
    clip = footage.Clip(tmp_path / "a.mp4", 4, 2)
    (cached,) = tmp_path.glob("cache/**/*.npy")
    for kept in (0, 60, 150):
        cached.write_bytes(cached.read_bytes()[:kept])
        assert_allclose(clip.frames().mean((1, 2, 3)), [50, 200], atol=2)
    monkeypatch.delattr(footage, "_decode")
    assert isinstance(footage.Clip(tmp_path / "a.mp4", 4, 2).frames(), np.memmap)


def test_there_may_be_more_photographs_than_open_files(tmp_path):
    for level in range(60):
        photo(tmp_path / f"photos/{level}.png", level)
    background = Background(path=str(tmp_path / "photos"), split="all")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 20, limits[1]))
    try:
        background.prepare(STAGE)
        assert all(background.episode(STAGE, np.random.default_rng(seed)) for seed in range(60))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_run_prints_and_stores_its_clips_and_keeps_to_them(tmp_path, capsys):
    for name, level in zip("abc", (10, 20, 30), strict=True):
        photo(tmp_path / f"clips/{name}.png", level)
    bindings = [*tiny("walker"), "train.warmup_frames = 999", "ControlEnv.num_spheres = 0"]
    bindings += ["ControlEnv.distractors = [@Background()]", "Background.floor_opacity = 0"]
    bindings += [f"Background.path = '{tmp_path}/clips'"]
    command = ["--gin_file=gin_configs/sac_walker.gin", f"--root_dir={tmp_path}/run"]
    command += [f"--gin_param={binding}" for binding in bindings]
    assert train.main(command) == 0
    assert f"2 of the 2 'train' clips in {tmp_path}/clips: a.png, b.png" in capsys.readouterr().err
    (listing,) = json.loads((tmp_path / "run/clips.json").read_text())["folders"].values()
    assert list(listing["splits"]["test"]) == ["c.png"]

    for name in "012":  # A new split would test on b.png, and train on these.
        shutil.copy(tmp_path / "clips/c.png", tmp_path / f"clips/{name}.png")
    assert train.main([*command, "--gin_param=train.num_frames = 144"]) == 0
    parts = Checkpoints(tmp_path / "run/checkpoints").load().replay()
    assert {int(np.median(x)) for _, rows in parts for x in rows["pixels"]} <= {10, 15, 20}

    def skies(env):
        return {int(x) for seed in range(6) for x in env.reset(seed=seed)[0]["pixels"][:, 0, 0, 0]}

    assert skies(latentmdp.load(tmp_path / "run").make_env()) == {10, 20}
    unseen = opening.load(tmp_path / "run", changes=["Background.split = 'test'"]).experiment
    in_a_worker = pickle.loads(pickle.dumps(unseen.make_env))
    assert_array_equal([*skies(unseen.env), *skies(in_a_worker())], [30, 30])
