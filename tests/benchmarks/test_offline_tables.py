from benchmarks.results import offline

KEYS = "probe/pose_r2", "probe/reward_r2", "latent/denoising_factor"


def runs(*poses):
    untrained = [{"untrained/pose_r2": x / 2, "untrained/reward_r2": x} for x in poses]
    trained = [dict(zip(KEYS, (x, x + 0.1, x - 0.3), strict=True)) for x in poses]
    return [a | b for a, b in zip(untrained, trained, strict=True)]


def test_the_intervals_are_corrected_for_every_cell():
    # Five cells give a level of 99%, where t is 5.841. The standard error is 0.0577.
    assert offline.figures({"RCB": runs(0.4, 0.6, 0.4, 0.6)}).splitlines()[2:] == [
        "| RCB | 0.50 (0.16 to 0.84) | 0.60 (0.26 to 0.94) | 0.20 (−0.14 to 0.54) |",
        "| Untrained | 0.25 (0.08 to 0.42) | 0.50 (0.16 to 0.84) |  |",
    ]


def test_an_ablation_is_compared_seed_by_seed():
    # Three cells give 98.3%, where t is 4.857. The differences have a standard error of 0.00577.
    methods = {
        "RCB": runs(0.2, 0.8, 0.2, 0.8),
        "MICo": runs(0, 0, 0, 0),
        "RCB, no base": runs(0.16, 0.74, 0.16, 0.74),
    }
    assert offline.changes(methods, "RCB").splitlines()[2:] == [
        "| no base |" + " −0.050 (−0.078 to −0.022) |" * 3
    ]
