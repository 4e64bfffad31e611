import io
import os
import re
import zipfile

import numpy as np
import pytest
import torch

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
    assert checkpoints.load(target, {"state_dict": state}) == "state_dict.model"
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
