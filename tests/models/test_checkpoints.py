import io
import json
import os
import re
import subprocess
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from vitbench_models import checkpoints, create, load_weights


def test_the_position_table_is_resized_along_the_right_axes():
    source = create("deit_tiny_distilled", 64, depth=1)
    with torch.no_grad():
        source.pos_embed[0, 2:] = torch.arange(4.0).repeat_interleave(4)[:, None]  # the row number
    target = create("deit_tiny_distilled", (64, 128), depth=1)
    load_weights(target, source.state_dict())
    assert torch.equal(target.pos_embed[0, :2], source.pos_embed[0, :2])
    torch.testing.assert_close(target.pos_embed[0, 2:, 0], torch.arange(4.0).repeat_interleave(8))


def test_bias_tables_are_resized_about_their_centre():
    sizes = {"depths": (1,), "widths": (32,), "stem_width": 8}
    source, target = create("maxvit_tiny", 16, **sizes), create("maxvit_tiny", (24, 32), **sizes)
    load_weights(target, source.state_dict())
    before, after = (
        model.stages[0][0].attn_grid.attn.score.bias.table for model in (source, target)
    )
    assert after.shape == (1, 11, 15)
    torch.testing.assert_close(after[0, 5, 7], before[0, 3, 3])


def test_keys_that_do_not_fit_are_named_and_nothing_is_loaded():
    model = create("vit_tiny_patch16", depth=1)
    before = model.cls_token.clone()
    state = create("vit_tiny_patch16", depth=1, num_classes=7).state_dict()
    state["stray"] = state.pop("norm.bias")
    with pytest.raises(ValueError, match=r"(?s)norm\.bias.*stray.*head\.weight is \(7, 192\)"):
        load_weights(model, state)
    assert torch.equal(model.cls_token, before)


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"cls_token": MakesAFolder()}, tmp_path / "w.pth")
    with pytest.raises(ValueError, match="more than tensors"):
        load_weights(create("vit_tiny_patch16", depth=1), tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()


def test_the_swin_authors_keys_give_timms_logits():
    import timm

    sizes = {"depths": (1, 1, 1), "img_size": 112}
    theirs = timm.create_model("swin_tiny_patch4_window7_224", num_heads=(3, 6, 12), **sizes).eval()
    state = {}
    for key, value in theirs.state_dict().items():
        for stage in (1, 2):  # there, merging ends the stage before
            key = key.replace(f"layers.{stage}.downsample", f"layers.{stage - 1}.downsample")
        state[key.replace("head.fc", "head")] = value
    ours, images = (
        create("swin_tiny", 112, depths=(1, 1, 1), heads=(3, 6, 12)),
        torch.randn(1, 3, 112, 112),
    )
    load_weights(ours, {"model": state})
    torch.testing.assert_close(ours.eval()(images), theirs(images))


def layers():
    return torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))


@pytest.mark.parametrize("beside", [{"loss.weight": 1}, {"ema.module.0.weight": 1}, "a copy"])
def test_a_models_weights_are_found_beside_other_things(beside):
    source, target = layers(), layers()
    others = (
        {f"ema.{k}": v for k, v in layers().state_dict().items()}
        if beside == "a copy"
        else dict.fromkeys(beside, torch.ones(2, 2))
    )
    state = others | {f"model.{key}": value for key, value in source.state_dict().items()}
    assert checkpoints.load(target, {"state_dict": state}).split()[0] == "state_dict.model"
    torch.testing.assert_close(target.state_dict(), source.state_dict())


def test_two_models_of_equal_standing_are_refused():
    both = torch.nn.ModuleDict({"teacher": layers(), "student": layers()})
    with pytest.raises(ValueError, match="several models: teacher, student"):
        load_weights(layers(), both.state_dict())


def test_a_tied_weight_need_be_stored_only_once():
    source, target = layers(), layers()
    target[1].weight = target[0].weight
    state = {key: value for key, value in source.state_dict().items() if key != "0.weight"}
    load_weights(target, state)
    assert torch.equal(target[0].weight, source[1].weight)
    with pytest.raises(ValueError, match=r"Missing: 0\.weight"):
        load_weights(layers(), state)


@pytest.mark.parametrize("core", [b"numpy.core.", b"numpy._core."])
def test_values_of_either_numpy_may_stand_beside_the_weights(tmp_path, core):
    source, target, saved = layers(), layers(), io.BytesIO()
    torch.save({"model": source.state_dict(), "best": np.float64(1), "seen": np.ones(2)}, saved)
    with zipfile.ZipFile(saved) as new, zipfile.ZipFile(tmp_path / "old.pth", "w") as old:
        for name in new.namelist():
            old.writestr(name, re.sub(rb"numpy\._?core\.", core, new.read(name)))
    load_weights(target, tmp_path / "old.pth")
    assert torch.equal(target[0].weight, source[0].weight)


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


ONE = torch.ones(())
#: From the model's weights and another set, to a checkpoint. Then the place that is reported.
SAVED = {
    "DeiT": (lambda w, o: {"model": w, "model_ema": o}, "model (not model_ema)"),
    "timm": (
        lambda w, o: {"state_dict": o, "state_dict_ema": w},
        "state_dict_ema (not state_dict)",
    ),
    "BasicSR": (lambda w, o: {"params_ema": o, "params": w}, "params (not params_ema)"),
    "mmengine": (
        lambda w, o: {
            "state_dict": w | {"data_preprocessor.mean": ONE},
            "ema_state_dict": under("module.", o) | {"steps": ONE},
        },
        "state_dict (not ema_state_dict)",
    ),
    "a backbone": (lambda w, o: under("backbone.", w) | {"head.fc.weight": ONE}, "backbone"),
    "AveragedModel": (lambda w, o: under("module.", w) | {"n_averaged": ONE}, ""),
    "its own loss and average": (
        lambda w, o: {"state_dict": w | under("ema.", o) | {"criterion.weight": ONE}},
        "state_dict (not state_dict.ema)",
    ),
    "the average alone": (lambda w, o: under("ema_model.", w), "ema_model"),
    "wrapped": (lambda w, o: under("_forward_module.net.module._orig_mod.", w), "net"),
    "FSDP": (
        lambda w, o: {k.replace(".", "._checkpoint_wrapped_module."): v for k, v in w.items()},
        "",
    ),
    "a GAN": (lambda w, o: {"critic": {"weight": ONE}, "generator": w}, "generator"),
    "settings first": (lambda w, o: {"model": {"depth": 2}, "weights": w}, "weights"),
    "profiled": (lambda w, o: w | {"0.total_ops": ONE, "total_params": ONE}, ""),
    "twice the same": (lambda w, o: {"a": w, "b": w}, "a"),
}


@pytest.mark.parametrize("library", SAVED)
def test_it_says_which_weights_were_taken(library):
    (saved, place), wanted, target = SAVED[library], layers().state_dict(), layers()
    assert checkpoints.load(target, saved(wanted, layers().state_dict())) == place
    torch.testing.assert_close(target.state_dict(), wanted)


def test_a_deeper_models_weights_are_refused():
    deeper = layers().append(torch.nn.Linear(2, 2))
    with pytest.raises(ValueError, match=r"Not in the model: 2\.bias"):
        load_weights(layers(), {"state_dict": under("model.", deeper.state_dict())})


class Settings(dict):
    """As Lightning, yacs and mmengine keep theirs."""

    def __setstate__(self, state):
        raise AssertionError("its code ran")


def test_a_librarys_objects_are_passed_over_and_none_of_their_code_runs(tmp_path):
    source, target, settings = layers(), layers(), Settings(rate=1, folder=tmp_path)
    settings.frozen = True
    torch.save({"hyper_parameters": settings, "state_dict": source.state_dict()}, tmp_path / "w")
    load_weights(target, tmp_path / "w")
    torch.testing.assert_close(target.state_dict(), source.state_dict())

    class Command:
        def __reduce__(self):
            return subprocess.call, (["mkdir", str(tmp_path / "ran")],)

    for content in (source, {"state_dict": source.state_dict(), "extra": Command()}):
        torch.save(content, tmp_path / "w")
        with pytest.raises(ValueError, match="more than tensors"):
            load_weights(target, tmp_path / "w")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", [".", "model.safetensors.index.json", "model-1-of-4.safetensors"])
def test_shards_load_by_their_folder_their_index_or_any_one(name, tmp_path):
    state, target = layers().state_dict(), layers()
    shards = {key: f"model-{n}-of-4.safetensors" for n, key in enumerate(state, 1)}
    for key, shard in shards.items():  # as a download cache keeps them
        save_file({key: state[key]}, tmp_path / key)
        os.link(tmp_path / key, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    load_weights(target, tmp_path / name)
    torch.testing.assert_close(target.state_dict(), state)
    (tmp_path / "model-2-of-4.safetensors").unlink()
    with pytest.raises(ValueError, match=r"lists model-2-of-4\.safetensors, which is not"):
        load_weights(target, tmp_path / name)


def test_safetensors_are_known_by_content_and_a_pointer_is_named(tmp_path):
    source, target = layers(), layers()
    save_file(source.state_dict(), tmp_path / "3f9a")
    load_weights(target, tmp_path / "3f9a")
    assert torch.equal(target[0].weight, source[0].weight)
    (tmp_path / "w.pth").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ValueError, match="git lfs pull"):
        load_weights(target, tmp_path / "w.pth")


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_models_packed_weights_load(tmp_path):
    source, target = (torch.ao.quantization.quantize_dynamic(layers()) for _ in range(2))
    torch.save({"state_dict": under("model.", source.state_dict())}, tmp_path / "w.pth")
    load_weights(target, tmp_path / "w.pth")
    assert torch.equal(target[1].weight().dequantize(), source[1].weight().dequantize())
