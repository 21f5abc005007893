import json
import re

import numpy as np
import polars as pl
import pytest

from logs import CUT, TERMINATED, TRUNCATED, arrays, assert_same, clean, episodes, table
from offlens import InputError, load
from offlens.formats.load import read, source_files
from offlens.formats.options import ReadOptions

WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
}
OBS = ["obs_0", "obs_1"]


@pytest.fixture
def saved(tmp_path):
    def save(content, suffix="csv"):
        path = tmp_path / f"log[1].{suffix}"
        if isinstance(content, pl.DataFrame):
            WRITERS[suffix](content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_kind_of_table(saved, suffix):
    dataset = load(saved(table(), suffix))
    assert_same(dataset, clean())
    assert dataset.origin["observation_columns"] == OBS


@pytest.mark.parametrize(
    ("suffix", "observation"),
    [
        ("parquet", pl.concat_list(OBS)),
        ("arrow", pl.concat_arr(OBS)),
        ("jsonl", pl.concat_list(OBS)),
        ("parquet", pl.struct(y="obs_1", x="obs_0", task=pl.lit("go"))),
        ("jsonl", pl.struct(y="obs_1", x="obs_0", task=pl.lit("go"))),
        ("csv", pl.format("[{}, {}]", *OBS)),
        ("csv", pl.format("[ {}\n  {}]", *OBS)),
        ("csv", pl.format("(np.float32({}), np.float32({}))", *OBS)),
    ],
)
def test_an_observation_in_one_column(saved, suffix, observation):
    assert_same(load(saved(table().with_columns(state=observation).drop(OBS), suffix)), clean())


def test_nested_lists_keep_their_shape(saved):
    images = np.arange(48).reshape(12, 2, 2)
    frame = table().drop(OBS).with_columns(obs=pl.Series(images.tolist()))
    np.testing.assert_array_equal(load(saved(frame, "jsonl")).observations, images)


@pytest.mark.parametrize(
    "header",
    [
        "EPISODE,STEP,OBS_0,OBS_1,ACTION,REWARD,TERMINATED,TRUNCATED",
        "Episode ID,Time Step,State 2,State 10,Action,Reward,Terminal,Timeout",
        "episodeId,t,obs[0],obs[1],act,rew,isTerminal,TimeLimit.truncated",
        "traj,t,s0,s1,a,r,done,truncated",
        "eps_id,step,state_x,state_y,actions,rewards,terminations,truncations",
    ],
)
def test_usual_names_in_any_order(saved, header):
    frame = table().rename(dict(zip(table().columns, header.split(","), strict=True)))
    assert_same(load(saved(frame[:, ::-1])), clean())


def test_unusual_names_need_the_option(saved):
    path = saved(table().rename({"obs_0": "y", "obs_1": "x", "reward": "gain"}))
    with pytest.raises(InputError, match=r'columns={"observation": "NAME"}'):
        load(path)
    reading = read(path, ReadOptions({"observation": ["y", "X"], "reward": "gain", "step": ""}))
    assert_same(reading.dataset, clean())
    assert re.search("observation = y, x;.*reward = gain;.*skipped step$", reading.account)
    with pytest.raises(InputError, match="no column 'z'"):
        load(path, columns={"observation": "z"})


@pytest.mark.parametrize("rival", ["state", "rewards", "obs_speed"])
def test_two_candidates_are_an_error(saved, rival):
    with pytest.raises(InputError, match=f"could be .*{rival}.*columns="):
        load(saved(table().with_columns(pl.lit(1).alias(rival))))


def european(text):
    return text.replace(",", ";").replace(".", ",")


AS_PEOPLE_SAVE = {
    "BOM": lambda text: "\ufeff" + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "decimal commas": european,
    "whole numbers with a point": lambda text: re.sub(r"\n(\d;\d)", r"\n\1.0", european(text)),
    "thousands": lambda text: re.sub(r";1(\d{3}),", r";1.\1,", european(text)),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,,,,\n"),
    "title": lambda text: 'Rewards, by "episode\n\n' + text,
    "separator hint": lambda text: "sep=;\n" + european(text),
    "mixed-case flags": lambda text: text.replace("true", "TRUE"),
    "yes and no": lambda text: text.replace("true", "Yes").replace("false", "no"),
    "blank for false": lambda text: text.replace("false", ""),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "repeated header": lambda text: text.replace("\n2,0,", f"\n{text.split()[0]}\n2,0,"),
    "typographic minus": lambda text: text.replace("-", "\u2212"),
}


@pytest.mark.parametrize("change", AS_PEOPLE_SAVE)
def test_csv_as_people_save_it(saved, change):
    assert_same(load(saved(AS_PEOPLE_SAVE[change](table().write_csv()))), clean())


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_an_ambiguous_decimal_mark(saved, mark, other):
    path = saved(f"obs;action;reward;done\n1;0;1{mark}250;1\n")
    with pytest.raises(InputError, match=r"two ways.*decimal="):
        load(path)
    assert load(path, decimal=mark).rewards.tolist() == [1.25]
    assert load(path, decimal=other).rewards.tolist() == [1250]


@pytest.mark.parametrize("row", ["1,(1.5),0,1,1", "1,5 kg,0,1,1", "1,2,0,(1.5),1"])
def test_decorated_numbers_are_neither_skipped_nor_misread(saved, row):
    with pytest.raises(InputError, match="is not a number"):
        load(saved(f"obs_0,obs_1,action,reward,done\n{row}\n"))


def test_stray_bytes_matter_only_where_they_are_read(saved):
    text = table().with_columns(note=pl.lit("caf\xe9\0")).write_csv()
    assert_same(load(saved(text.encode("cp1252"))), clean())
    with pytest.raises(InputError, match="save the file as UTF-8"):
        load(saved(text.encode("cp1252")), columns={"action": "note"})


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_fraction_after_many_whole_numbers(saved, suffix):
    rows = [(0, 0, 1, 0)] * 1500 + [(0, 0, 0.5, 1)]
    names = ["obs", "action", "reward", "done"]
    lines = {
        "csv": [",".join(map(str, row)) for row in [names, *rows]],
        "jsonl": [json.dumps(dict(zip(names, row, strict=True))) for row in rows],
    }
    assert load(saved("\n".join(lines[suffix]), suffix)).rewards.sum() == 1500.5


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "1e39", "#DIV/0!"])
@pytest.mark.parametrize("column", ["obs_1", "reward", "action", "step"])
def test_a_bad_cell_is_named(saved, column, cell):
    frame = table().with_columns(table()[column].cast(pl.String).scatter(5, cell))
    with pytest.raises(InputError, match=rf"row 5 \(line 7\), column '{column}'"):
        load(saved(frame))


def test_a_stray_id_does_not_become_an_episode(saved):
    frame = table().with_columns(table()["episode"].cast(pl.String).scatter(0, "n/a"))
    with pytest.raises(InputError, match="column 'episode': 'n/a'"):
        load(saved(frame))


def test_a_line_with_too_many_cells_is_named(saved):
    with pytest.raises(InputError, match="line 3 has 5 cells"):
        load(saved("obs,action,reward,done\n1,0,1,0\n1,0,1,5,1\n"))


def test_nan_in_json_matters_only_where_it_is_read(saved):
    records = [row | {"logp": -np.inf} for row in table().to_dicts()]
    assert_same(load(saved("\n".join(map(json.dumps, records)), "jsonl")), clean())
    records[4]["obs_0"] = np.nan
    with pytest.raises(InputError, match="row 4, column 'obs_0'"):
        load(saved("\n".join(map(json.dumps, records)), "jsonl"))


def test_ragged_lists_are_named(saved):
    frame = table().drop(OBS).with_columns(obs=pl.Series([[1.0, 2.0]] * 11 + [[1.0]]))
    with pytest.raises(InputError, match="row 11, column 'obs'"):
        load(saved(frame, "parquet"))


def test_actions_as_words(saved):
    words = pl.col("action").replace_strict({0: "left", 1: "none", 2: "right"})
    for suffix, action in (("csv", words), ("parquet", words.cast(pl.Categorical))):
        dataset = load(saved(table().with_columns(action), suffix))
        assert dataset.action_space.values == ("left", "none", "right")
        assert dataset.actions.tolist() == clean().actions.tolist()


def test_both_encodings_of_an_accent_are_one_action(saved):
    dataset = load(saved("obs,action,done\n1,caf\xe9,0\n2,cafe\u0301,1\n"))
    assert dataset.action_space.values == ("caf\xe9",)


def with_final_rows(ids=(0, 1, 2)):
    finals = pl.DataFrame({"episode": ids, "obs_0": [7.0 + i for i in ids], "obs_1": 0.0})
    return pl.concat([table(), finals], how="diagonal").sort("episode", maintain_order=True)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("without", [[], ["episode"], ["terminated", "truncated"]])
def test_a_row_with_only_an_observation_is_the_final_one(saved, suffix, without):
    dataset = load(saved(with_final_rows().drop(without), suffix))
    assert dataset.episode_lengths.tolist() == [4, 3, 5]
    assert dataset.final_observations[:, 0].tolist() == [7, 8, 9]
    assert dataset.has_final.all()
    np.testing.assert_array_equal(dataset.observations, arrays()["observations"])


def test_one_episode_without_its_final_row_is_named(saved):
    with pytest.raises(InputError, match=r"episode 1 ends at row 7 .* no final observation"):
        load(saved(with_final_rows((0, 2))))


def test_environments_side_by_side(saved):
    frame = pl.DataFrame(
        {"env_index": [0, 1] * 3, "obs": range(6), "action": 0, "done": [0, 1, 1, 0, 0, 1]}
    )
    dataset = load(saved(frame))
    assert dataset.observations.tolist() == [0, 2, 4, 1, 3, 5]
    assert episodes(dataset) == [(2, TERMINATED), (1, CUT), (1, TERMINATED), (2, TERMINATED)]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_or_glob_of_parts(tmp_path, suffix):
    for index, part in enumerate(table().drop("episode", "step").iter_slices(3)):
        WRITERS[suffix](part, tmp_path / f"part-{index + 8}.{suffix}")
    (tmp_path / "_SUCCESS").touch()
    assert_same(load(tmp_path), clean())
    assert_same(load(tmp_path / f"part-*.{suffix}"), clean())
    assert [file.stem for file in source_files(tmp_path)] == [f"part-{i}" for i in range(8, 12)]
    WRITERS[suffix](table().drop("truncated"), tmp_path / f"part-12.{suffix}")
    with pytest.raises(InputError, match=r"part-12.* columns differ"):
        load(tmp_path)


def test_a_file_per_episode_is_not_merged_by_guess(tmp_path):
    for (episode,), part in table().group_by("episode"):
        part.drop("episode", "step", "truncated").write_csv(tmp_path / f"{episode}.csv")
    with pytest.raises(InputError, match=r'columns={"episode": "file"}'):
        load(tmp_path)
    assert_same(load(tmp_path, columns={"episode": "file"}), clean())
    assert load(tmp_path, columns={"episode": ""}).episode_lengths.tolist() == [4, 8]


def test_folder_names_as_columns(tmp_path):
    for (episode,), part in table().group_by("episode"):
        (tmp_path / f"episode={episode}").mkdir()
        part.select(*OBS, "action").write_parquet(tmp_path / f"episode={episode}" / "0.parquet")
    assert load(tmp_path).episode_lengths.tolist() == [4, 3, 5]


def rllib_lines(**changes):
    log = arrays()
    batch = {
        "eps_id": [90] * 4 + [20] * 3 + [50] * 5,
        "t": table()["step"].to_list(),
        "obs": log["observations"].tolist(),
        "new_obs": np.roll(log["observations"], -1, axis=0).tolist(),
        "actions": log["actions"].tolist(),
        "rewards": log["rewards"].tolist(),
        "terminateds": log["terminals"].tolist(),
        "truncateds": log["timeouts"].tolist(),
        "infos": [{}] * 12,
    }
    cuts = (slice(0, 5), slice(5, 6), slice(6, 12))
    records = ({key: rows[cut] for key, rows in batch.items()} | changes for cut in cuts)
    return "\n".join(json.dumps({"type": "SampleBatch"} | record) for record in records)


def test_rllib_batches_are_not_episodes(saved):
    dataset = load(saved(rllib_lines(), "json"))
    assert episodes(dataset) == episodes(clean())
    np.testing.assert_array_equal(dataset.observations, clean().observations)
    assert dataset.has_final.all()


def test_rllib_compressed_columns_are_refused(saved):
    with pytest.raises(InputError, match=r"pickled.*output_compress_columns"):
        load(saved(rllib_lines(obs="BCJNGGhAmgAAAAAAAAA="), "json"))


def test_an_episode_per_line_with_final_observations(saved):
    record = {"observations": [[1], [2], [3]], "actions": [0, 1], "rewards": [1, 2]}
    lines = "\n".join(json.dumps(record | {"episode_id": i}) for i in range(2))
    dataset = load(saved(lines, "jsonl"))
    assert episodes(dataset) == [(2, TRUNCATED)] * 2
    assert dataset.final_observations.tolist() == [[3], [3]]
