"""Other tools' layouts: each gives the episodes that were put in, or a refusal that says what to do."""

import json
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from commands import outside
from data_calls import bc, collect, content, data, read, refused, steps, write_hdf5
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from outlearn.data import columns

CARTPOLE = ("--env", "CartPole-v1")


@pytest.mark.parametrize(
    ("name", "episodes", "count", "mean"),
    [
        ("minari/D4RL/door/human-v2", 25, 6729, 803),
        ("minari/D4RL/door/human-v2/data", 25, 6729, 803),
        ("minari/D4RL/door/human-v2/data/main_data.hdf5", 25, 6729, 803),
        ("d3rlpy_cartpole_v1.1.0.h5", 1582, 99866, 63),
        ("maze2d-umaze-v1.hdf5", 137, 10000, 0),
        ("sb2_expert_cartpole.npz", 100, 49527, 495),
        ("imitation_pendulum.npz", 56, 11200, -189),
        ("human_quadrotor.npz", 20, 1303, 1),
        ("random_cartpole.csv", 100, 2427, 24),
    ],
)
def test_real_files_give_their_counts_clone_and_keep_their_source_when_converted(name, episodes, count, mean):
    path = outside(f"demos/{name}")
    result = data("info", path)
    assert (result["episodes"], result["steps"], round(result["return_mean"])) == (episodes, count, mean)
    flags = CARTPOLE if name.startswith(("sb2", "random")) else ()
    assert bc(path, *flags, "--updates", 20, "--trust-all", "-o", "p")["cost"]["demo_steps"] == count
    data("convert", path, "-o", "ours.h5", *flags)
    assert read("ours.h5").bill == read(path).bill


def test_the_door_keeps_its_environment_and_successes():
    result = data("info", outside("demos/minari/D4RL/door/human-v2"))
    assert result["env"] == {
        "id": "AdroitHandDoor-v1",
        "args": {"reward_type": "dense"},
        "max_episode_steps": 200,
    }
    assert result["success_rate"] == 6 / 25


def _marks(lengths):
    ends, episode = np.cumsum(lengths), np.repeat(np.arange(len(lengths)), lengths)
    last = np.isin(np.arange(ends[-1]), ends - 1)
    return {
        "d4rl": {"terminals": last & (episode % 2 == 0), "timeouts": last & (episode % 2 == 1)},
        "d3rlpy": {"terminals": np.ones(ends[-1]), "episode_terminals": last.astype(float)},
        "sb2": {"episode_starts": np.roll(last, 1)},
        "dones": {"Dones": last[:, None]},
        "ids": {"episode_id": episode + 7},
        "lengths": {"episode_lengths": np.array(lengths)},
        "ends": {"episode_ends": ends},
    }


@given(st.lists(st.integers(2, 6), min_size=1, max_size=5), st.sampled_from(list(_marks([2]))), st.booleans())
def test_every_kind_of_mark_gives_the_same_episodes(lengths, kind, as_npz):
    arrays = steps(sum(lengths)) | _marks(lengths)[kind]
    np.savez("a.npz", **arrays) if as_npz else write_hdf5("a.npz", arrays)  # The name misleads nothing.
    episodes = read("a.npz").episodes
    assert episodes.lengths.tolist() == lengths
    assert np.array_equal(episodes.observations[""], arrays["observations"])
    assert not episodes.has_rewards.any()


def test_termination_and_timeout_stay_distinct():
    episodes = read(write_hdf5("a.h5", steps(6) | _marks([2, 2, 2])["d4rl"])).episodes
    assert (episodes.terminated.tolist(), episodes.truncated.tolist()) == ([1, 0, 1], [0, 1, 0])


def test_imitation_keeps_one_more_observation_for_each_episode():
    np.savez("a.npz", obs=np.arange(7.0)[:, None], acts=np.zeros(5), indices=[2], terminal=[True, False])
    episodes = read("a.npz").episodes
    assert episodes.observations[""].ravel().tolist() == [0, 1, 3, 4, 5]
    assert episodes.final_observations[""].ravel().tolist() == [2, 6]
    assert episodes.terminated.tolist() == [True, False]


def test_next_observations_show_where_episodes_end():
    states = np.array([0.0, 1, 2, 10, 11, 12, 13])
    np.savez("a.npz", state=states, action=np.zeros(7), next_state=states + 1)
    episodes = read("a.npz").episodes
    assert (episodes.lengths.tolist(), episodes.final_observations[""].tolist()) == ([3, 4], [3, 14])


def _objects(values):
    return np.fromiter(values, object, len(values))


def _padded(parts, value):
    return [np.concatenate([part, np.full((4 - len(part), *part.shape[1:]), value)]) for part in parts]


UNEVEN = ["ragged", "dicts", "numbered", "a dict for each", "padded", "padded, with lengths"]


@pytest.mark.parametrize("layout", [*UNEVEN, "steps", "episode first", "step first", "baselines"])
def test_home_made_archives(layout):
    lengths = [2, 4] if layout in UNEVEN else [3, 3]
    flat = steps(6)
    obs, acts = (np.split(array, lengths[:1]) for array in flat.values())
    arrays, flags = {
        "ragged": lambda: ({"obs": _objects(obs), "acts": _objects([list(a) for a in acts])}, {}),
        "dicts": lambda: (
            {"paths": _objects([{"obs": o, "acts": a} for o, a in zip(obs, acts, strict=True)])},
            {},
        ),
        "numbered": lambda: ({"obs_10": obs[1], "acts_10": acts[1], "obs_9": obs[0], "acts_9": acts[0]}, {}),
        "a dict for each": lambda: ({f"episode_{i}": {"obs": obs[i], "acts": acts[i]} for i in (0, 1)}, {}),
        "padded": lambda: ({"obs": _padded(obs, 0), "acts": _padded(acts, 0)}, {"episode_axis": "0"}),
        "padded, with lengths": lambda: (
            {"obs": _padded(obs, -1), "acts": _padded(acts, -1), "lengths": lengths},
            {"episode_axis": "0"},
        ),
        "steps": lambda: (
            {"obs": _objects(flat["observations"]), "acts": flat["actions"], "t": [0, 1, 2] * 2},
            {},
        ),
        "episode first": lambda: ({"obs": obs, "acts": acts}, {"episode_axis": "0"}),
        "step first": lambda: ({"obs": np.stack(obs, 1), "acts": np.stack(acts, 1)}, {"episode_axis": "1"}),
        "baselines": lambda: ({"obs": obs, "acs": acts, "rews": np.ones((2, 3)), "ep_rets": [3, 3]}, {}),
    }[layout]()
    np.savez_compressed("a.npz", **arrays)
    episodes = read("a.npz", **flags).episodes
    assert episodes.lengths.tolist() == lengths
    assert np.array_equal(episodes.observations[""], flat["observations"])
    assert np.array_equal(episodes.actions, flat["actions"])


def test_rows_that_may_be_whole_episodes_are_not_taken_for_steps(capsys):
    np.savez("a.npz", obs=np.ones((2, 5, 4)), acts=np.ones((2, 5)))
    assert data("info", "a.npz")["steps"] == 2 and "--episode-axis 0" in capsys.readouterr().err
    for flags in (CARTPOLE, ("--action-kind", "discrete")):
        convert = ("convert", "a.npz", *flags, "-o", "b.h5")
        assert "--episode-axis 0" in refused(*convert)
        assert data(*convert, "--episode-axis", 0)["steps"] == 10
    assert data(*convert, "--episode-axis", "none")["steps"] == 2


def test_an_experts_one_hot_choices():
    flat = steps()
    np.savez("a.npz", expert_observations=flat["observations"], expert_actions=np.eye(2)[flat["actions"]])
    data("convert", "a.npz", *CARTPOLE, "-o", "b.h5")
    assert np.array_equal(read("b.h5").episodes.actions, flat["actions"])
    np.savez("chances.npz", obs=flat["observations"], acts=np.full((10, 2), 0.5))
    assert "not Discrete(2)" in refused("convert", "chances.npz", *CARTPOLE, "-o", "b.h5")


def test_column_major_and_big_endian_arrays_keep_their_values():
    flat = steps()
    np.savez("a.npz", obs=np.asfortranarray(flat["observations"]), acts=flat["actions"].astype(">i8"))
    assert content(read("a.npz")) == content(read(write_hdf5("b.h5", flat)))


def test_d3rlpy_2_keeps_a_dataset_for_each_episode():
    arrays = {"columns": [b"observations"], "num_episodes": 11, "version": "2.1"}
    for index in range(11):
        arrays |= {f"{name}_{index}": array for name, array in steps(index + 1).items()}
        arrays |= {f"rewards_{index}": np.ones((index + 1, 1)), f"terminated_{index}": index == 10}
    episodes = read(write_hdf5("a.h5", arrays)).episodes
    assert episodes.returns.tolist() == list(range(1, 12))
    assert episodes.terminated.tolist() == [False] * 10 + [True]


def _robomimic(name="CartPole-v1"):
    arrays = {"mask/train": [b"demo_10", b"demo_2"], "mask/valid": [b"demo_0"]}
    for index in (0, 2, 10):
        flat, at = steps(index + 3), f"data/demo_{index}"
        arrays |= {f"{at}/obs/flat": flat["observations"], f"{at}/next_obs/flat": flat["observations"] + 1}
        arrays |= {f"{at}/actions": flat["actions"], f"{at}/states": np.zeros((index + 3, 9))}
        arrays[f"{at}/dones"] = np.ones(index + 3)
    with h5py.File(write_hdf5("r.h5", arrays), "a") as file:
        file["data"].attrs["env_args"] = json.dumps({"env_name": name, "type": 2, "env_kwargs": {}})


def test_robomimic_with_its_masks_and_environment():
    _robomimic()
    assert read("r.h5").episodes.lengths.tolist() == [3, 5, 13]
    assert data("convert", "r.h5", "--mask", "train", "-o", "a.h5")["cost"]["demo_steps"] == 18
    assert data("info", "a.h5")["observation_space"] == "Box(4,)"
    assert "choose from train, valid" in refused("info", "r.h5", "--mask", "test")
    assert "no masks" in refused("info", write_hdf5("b.h5", steps()), "--mask", "train")
    assert read("r.h5", obs_key=("states",)).episodes.observations[""].shape == (21, 9)
    assert read("r.h5", obs_key=("flat,states",)).episodes.observations[""].shape == (21, 13)


def test_data_from_a_simulator_that_is_not_installed_is_still_used():
    _robomimic("walker2d-medium-v0")
    data("convert", "r.h5", "--action-kind", "discrete", "-o", "a.h5")
    assert data("info", "a.h5")["observation_space"] == "Box(4,)"
    assert read("a.h5").env.id == "walker2d-medium-v0"


@pytest.mark.parametrize("old_layout", [False, True])
def test_a_dataset_that_minari_wrote_with_jpeg_images(old_layout):
    pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    picture = spaces.Box(0, 255, (32, 32, 3), np.uint8)
    seen = spaces.Dict(
        image=picture, pair=spaces.Tuple((spaces.Discrete(3), spaces.MultiBinary(2))), mission=spaces.Text(9)
    )
    frames = np.stack([np.full(picture.shape, 60 * step, np.uint8) for step in range(4)])
    frames[1, :8, :8] = 70  # The frames then differ in their compressed size.
    observations = {
        "image": frames,
        "pair": (np.arange(4) % 3, np.ones((4, 2), np.int8)),
        "mission": ["go"] * 4,
    }
    ends = {"terminations": [False, False, True], "truncations": [False] * 3}
    storage = MinariStorage.new(Path("data").resolve(), seen, spaces.Discrete(5, start=-1))
    storage.update_episodes(
        [EpisodeBuffer(seed=4, observations=observations, actions=[0, 1, -1], rewards=[1.0] * 3, **ends)]
    )
    if old_layout:
        with h5py.File("data/main_data.hdf5", "a") as file:
            file.attrs.update(json.loads(Path("data/metadata.json").read_text()))
        Path("data/metadata.json").unlink()
    data("convert", "data", "-o", "a.h5")
    demos = read("a.h5")
    assert list(demos.spaces.leaves) == ["image", "pair/0", "pair/1"]
    assert demos.spaces.action == spaces.Discrete(5, start=-1)
    assert np.abs(demos.episodes.observations["image"] - frames[:3].astype(int)).max() <= 4
    assert (demos.episodes.seeds.tolist(), demos.episodes.terminated.tolist()) == ([4], [True])


def test_unknown_names_are_shown_and_flags_settle_them():
    np.savez(
        "a.npz",
        pos=np.ones((5, 3)),
        vel=np.zeros(5),
        torque=np.arange(5.0),
        pay=np.ones(5),
        end=[0, 1, 0, 0, 0],
    )
    message = refused("info", "a.npz")
    assert "a.npz" in message and "--obs-key" in message and "pos (5, 3)" in message
    keys = {"action_key": ("torque",), "reward_key": "pay", "done_key": "end"}
    episodes = read("a.npz", obs_key=("vel,pos",), **keys).episodes
    assert (episodes.observations[""][0].tolist(), episodes.returns.tolist()) == ([0, 1, 1, 1], [2, 3])
    assert list(read("a.npz", obs_key=("where=pos", "speed=vel"), **keys).episodes.observations) == [
        "where",
        "speed",
    ]
    assert "no such key" in refused("info", "a.npz", "--obs-key", "position")


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"states": np.zeros((10, 4))}, "could be observations or states"),
        ({"episode": np.arange(10) // 5, "episode_starts": np.arange(10) % 4 == 0}, "disagree"),
        ({"episode": np.arange(10) % 2}, "interleaved"),
        ({"observations": np.zeros((11, 4))}, "--episode-key none"),
        ({"rewards": np.zeros((10, 3))}, "--episode-axis"),
        ({"rewards": np.zeros(2)}, "--reward-key none"),
        ({"expert_actions": np.zeros(10)}, "could be actions or expert_actions"),
        ({"dones": np.arange(10) / 10}, "row 1 of dones"),
    ],
)
def test_readings_that_differ_are_not_guessed_between(extra, words):
    assert words in refused("info", write_hdf5("a.h5", steps() | extra))


def test_two_names_for_the_same_numbers_are_one_reading():
    assert data("info", write_hdf5("a.h5", steps() | {"obs": steps()["observations"]}))["steps"] == 10


def test_minimal_data_clones_with_an_environment_or_a_kind_of_action():
    write_hdf5("a.h5", steps())
    assert data("info", "a.h5")["return_mean"] is None
    assert "--action-kind" in refused("convert", "a.h5", "-o", "b.h5")
    for flags in (CARTPOLE, ("--action-kind", "discrete")):
        assert bc("a.h5", *flags, "--epochs", 1, "-o", "p.safetensors")["cost"]["demo_steps"] == 10
        assert data("info", "p.safetensors")["action_space"] == "Discrete(2)"


def test_the_declared_space_wins_over_the_data():
    def action_space(path, *flags):
        data("convert", path, *flags, "-o", "out.h5")
        return read("out.h5").spaces.action

    write_hdf5("whole.h5", {"obs": np.zeros((4, 3)), "actions": [[0.0], [1.0], [2.0], [1.0]]})
    assert action_space("whole.h5", "--env", "Pendulum-v1", "--action-kind", "discrete") == spaces.Box(
        -2, 2, (1,)
    )
    assert action_space("whole.h5", "--action-kind", "continuous") == spaces.Box(-np.inf, np.inf, (1,))
    assert action_space("whole.h5", "--action-kind", "discrete:6") == spaces.Discrete(6)
    write_hdf5("three.h5", {"obs": np.zeros((3, 8)), "actions": [0, 1, 2]})
    data("convert", "three.h5", "--action-kind", "discrete", "-o", "inferred.h5")
    for path in ("three.h5", "inferred.h5"):
        assert action_space(path, "--env", "LunarLander-v3") == spaces.Discrete(4)


def test_our_file_without_its_attribute_is_d4rl_data_from_the_same_source():
    collect("a.h5")
    ours = read("a.h5")
    with h5py.File("a.h5", "a") as file:
        del file.attrs["outlearn"]
    assert read("a.h5").bill == ours.bill
    assert data("check", "a.h5", *CARTPOLE)["replayed"] == 3


@pytest.mark.parametrize("as_npz", [False, True])
def test_images_are_never_whole_in_memory(as_npz, monkeypatch):
    monkeypatch.setattr(columns, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(columns, "_SPILL_BYTES", 2**17)
    frames = np.random.default_rng(0).integers(0, 256, (1001, 64, 64, 1), np.uint8)
    arrays = {"obs": frames, "acts": np.zeros(1000), "dones": np.zeros(1000)}
    np.savez("a.npz", **arrays) if as_npz else write_hdf5("a.npz", arrays)
    tracemalloc.start()
    episodes = read("a.npz").episodes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 4
    assert np.array_equal(episodes.observations[""][:], frames[:-1])
