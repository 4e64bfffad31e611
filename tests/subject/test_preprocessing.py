"""Our pixels against each library's own, and our count of right answers against a plain loop."""

import io

import numpy as np
import pytest
import torch
from drawn import class_folders, picture, write
from helpers import HERE, only, suite_of
from PIL import Image

import vitbench_models
from vitbench import InputError
from vitbench.store import shipped
from vitbench.subject import preprocessing
from vitbench.subject.datasets import pixels
from vitbench.subject.images import Images
from vitbench.subject.source import Source

timm = pytest.importorskip("timm")
SHAPES = [(299, 299), (333, 500), (375, 250), (61, 90)]


def photo(shape, seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(noise).resize(shape[::-1], Image.Resampling.BICUBIC)


def ours(image, size, how):
    like = torch.empty(1, 3, *size)
    return Images((), size, how).values([pixels.prepare(image, size, how)], like)[0]


def source(model, size, images):
    return Source(
        suite_of(models=model, resolutions=[size], images=str(images)).plan.cases[0], HERE
    )


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "photos", {"a.png": picture(0, 0)})


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(224, 224), (96, 160), (161, 161)])
def test_pixels_are_timms(mode, size):
    config = {
        "crop_pct": 0.9,
        "crop_mode": mode,
        "interpolation": "bicubic",
        "mean": (0.4, 0.5, 0.6),
        "std": (0.2,) * 3,
    }
    theirs = timm.data.create_transform((3, *size), **config)
    if mode == "center" and size[0] != size[1]:  # timm 1.0.20 forgets the interpolation here
        theirs.transforms[0].interpolation = timm.data.transforms.str_to_interp_mode("bicubic")
    for image in map(photo, SHAPES):
        assert torch.equal(
            ours(image, size, preprocessing.of_timm(config, size, "")), theirs(image)
        )


@pytest.mark.parametrize(
    ("name", "side"), [("resnet50", 224), ("squeezenet1_1", 224), ("efficientnet_b3", 300)]
)
def test_pixels_are_torchvisions(name, side, folder):
    from torchvision import models

    how = source(f"torchvision:{name}", side, folder).build_for_shapes().images.preprocessing
    for image in map(photo, SHAPES):
        assert torch.equal(
            ours(image, (side, side), how),
            models.get_model_weights(name).DEFAULT.transforms()(image),
        )


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ViT", {}),
        ("DeiT", {}),
        ("Bit", {"size": {"shortest_edge": 256}}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("MobileViT", {"size": {"shortest_edge": 288}}),
        ("PoolFormer", {}),
        ("Levit", {}),
    ],
)
def test_pixels_are_those_of_a_transformers_processor(kind, settings, tmp_path, folder):
    transformers = pytest.importorskip("transformers")
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    for part in (processor, transformers.ViTConfig(num_hidden_layers=1)):
        part.save_pretrained(tmp_path)
    how = source(f"hf:{tmp_path}", 224, folder).build_for_shapes().images.preprocessing
    assert how.source == "its image processor"
    for image in map(photo, SHAPES):
        theirs = processor(image, return_tensors="pt")["pixel_values"][0]
        assert (ours(image, tuple(theirs.shape[1:]), how) - theirs).abs().mean() < 0.005


def test_each_of_our_models_has_the_preprocessing_of_its_published_weights():
    published = {name: shipped.timm_weights(name) for name in vitbench_models.names()}
    assert sum(map(bool, published.values())) >= 29
    for name, weights in published.items():
        if weights:
            config = timm.get_pretrained_cfg(weights.removeprefix("timm:")).to_dict()
            assert config["num_classes"] == 1000
            assert preprocessing.of_a_builtin(name, "") == preprocessing.of_timm(
                config, (0, 0), ""
            ).model_copy(update={"source": ""})


@pytest.mark.parametrize(
    "name", ["t2t_vit_7", "mixer_s16", "vit_huge_patch14", "timm:mixer_s16_224"]
)
def test_a_model_without_published_weights_is_refused_before_the_run(name):
    case = suite_of(models={"name": name, "weights": "pretrained"}).plan.cases[0]
    with pytest.raises(InputError, match="timm publishes no"):
        Source(case).check()


def test_the_users_keys_go_over_the_librarys_and_a_guess_is_called_one(folder):
    def described(**entry):
        return source(entry, 32, folder).build().images.preprocessing.describe()

    assert described(name="timm:resnet18", preprocess={"crop_pct": 1}) == (
        "crop 1, bicubic, mean 0.485/0.456/0.406, std 0.229/0.224/0.225 (from timm and `preprocess`)"
    )
    assert described(name="drawn.py:colours").endswith("(assumed)")
    assert "mean 0.5, std 0.25 (from" in described(
        name="drawn.py:colours", preprocess={"mean": 127.5, "std": 63.75}
    )


@pytest.mark.parametrize(
    ("image", "kind"),
    [
        (Image.new("L", (4, 4), 128), "JPEG"),
        (Image.new("CMYK", (4, 4), (127, 127, 127, 0)), "JPEG"),
        (Image.new("RGBA", (4, 4), (128,) * 4), "PNG"),
        (Image.new("I;16", (4, 4), 128 * 257), "PNG"),
        (Image.new("F", (4, 4), 128 / 255), "TIFF"),
    ],
)
def test_every_kind_of_mid_grey_is_mid_grey(image, kind):
    image.save(saved := io.BytesIO(), kind)
    assert pixels.decode(saved.getvalue()).getpixel((1, 1)) == (128, 128, 128)


@pytest.mark.parametrize("side", [224, 160])
def test_right_answers_are_those_of_a_plain_loop_for_timms_model_and_for_ours(
    tmp_path, side, monkeypatch
):
    torch.manual_seed(0)
    name, args = "vit_tiny_patch16_224", {"depth": 1, "num_classes": 8}
    state = timm.create_model(name, **args).state_dict()
    state["pos_embed"].normal_(std=0.2)
    torch.save(state, tmp_path / "w.pth")
    model = timm.create_model(name, img_size=side, **args).eval()
    model.load_state_dict(timm.models.vision_transformer.checkpoint_filter_fn(dict(state), model))
    config = timm.data.resolve_data_config({"img_size": side}, model=model)
    transform, expected = timm.data.create_transform(**config), []
    for n in range(24):
        (file := tmp_path / f"val/{n // 3}/{n % 3}.jpg").parent.mkdir(parents=True, exist_ok=True)
        photo(SHAPES[n % 4], n).save(file)
        order = model(transform(Image.open(file))[None])[0].argsort(descending=True).tolist()
        expected.append("12345000"[order.index(n // 3)])
    monkeypatch.setattr("vitbench.subject.sources.libraries.timm.state_of", lambda weights: state)
    entries = [{"name": "vit_tiny_patch16", "weights": "pretrained"}]
    entries += [{"name": f"timm:{name}", "weights": str(tmp_path / "w.pth")}] * (side == 224)
    for entry in entries:
        record = only(
            models=entry | {"args": args},
            resolutions=side,
            dataset=str(tmp_path / "val"),
            metrics="accuracy",
            batch_sizes=5,
        )
        assert record.accuracy.ranks == "".join(expected)


@pytest.mark.parametrize(
    ("ours", "theirs", "side"),
    [
        ("swin_tiny", "swin_tiny_patch4_window7_224", 160),
        ("maxvit_tiny", "maxvit_tiny_tf_224", 128),
        ("maxvit_tiny", "maxvit_tiny_tf_224", 320),
    ],
)
def test_bias_tables_are_resized_as_timm_resizes_them(ours, theirs, side):
    state = timm.create_model(theirs).state_dict()
    state |= {key: torch.randn_like(value) for key, value in state.items() if "bias_table" in key}
    sized = timm.create_model(theirs, img_size=side)
    module = timm.models.swin_transformer if "swin" in ours else timm.models.maxxvit
    direct, through_timm = (vitbench_models.create(ours, side) for _ in range(2))
    vitbench_models.load_weights(direct, state)
    vitbench_models.load_weights(through_timm, module.checkpoint_filter_fn(dict(state), sized))
    torch.testing.assert_close(direct.state_dict(), through_timm.state_dict(), atol=2e-4, rtol=0)


def test_a_channels_last_input_takes_images(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n    def forward(self, x): return x.mean((1, 2))"
    )
    model = {"name": f"{tmp_path}/net.py:Net", "inputs": ["H", "W", 3]}
    record = only(models=model, dataset=str(class_folders(tmp_path / "val")), metrics="accuracy")
    assert record.accuracy.top1.value == 80
