"""Checking a paper's table."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import AWKWARD, cli, made_up, suite_of
from typer.testing import CliRunner

import vitbench
from vitbench import InputError
from vitbench.claims.audit import choosing, fitting, printed, readings
from vitbench.claims.audit.model_names import Catalogue
from vitbench.cli import app
from vitbench.report import audit_pages
from vitbench.schema.costs import FvcoreCount, ModuleCounts
from vitbench.store import shipped
from vitbench.subject.sources import libraries

ROOT = Path(__file__).parents[2]
OURS = """
ViT-Ti/16 vit_tiny_patch16; ViT-S/16 vit_small_patch16; ViT-B/16 vit_base_patch16
ViT-B/32 vit_base_patch32; ViT-L/16 vit_large_patch16; ViT-H/14 vit_huge_patch14
Mixer-B/16 mixer_b16; MLP-Mixer-L/32 mixer_l32; Mixer-S/32 mixer_s32; DeiT-Ti deit_tiny
DeiT-T deit_tiny; DeiT-Small/16 deit_small; DeiT-B⚗ deit_base_distilled
DeiT-S (distilled) deit_small_distilled; Swin-T (ours) swin_tiny; Swin-B [28] swin_base
Swin Transformer-L swin_large; Swin-L↑384 swin_large_window12; T2T-ViT-14 t2t_vit_14
T2T-ViT_t-19 t2t_vit_t_19; ConViT-Ti convit_tiny; ConvMixer-768/32 convmixer_768_32
ConvMixer-1024/20 convmixer_1024_20; MaxViT-T† maxvit_tiny; MaxViT-L (512) maxvit_large
"""
TIMMS = """
ResNet-18 resnet18; ResNet-50 (He et al., 2016) resnet50; ResNet152 resnet152; R-101 resnet101
ResNeXt-50 resnext50_32x4d; ResNeXt-101 (64×4d) resnext101_64x4d; WRN-50-2 wide_resnet50_2
SE-ResNet-50 seresnet50; ResNeSt-101 resnest101e; DenseNet-121 densenet121; VGG-16 vgg16
Inception-v3 inception_v3; Xception legacy_xception; MobileNetV2 mobilenetv2_100
MobileNetV2 (1.4) mobilenetv2_140; MobileNetV3-Large mobilenetv3_large_100
MobileNetV3-S 0.75 mobilenetv3_small_075; EfficientNet-B0 efficientnet_b0; EffNet-B4 efficientnet_b4
EfficientNetV2-S efficientnetv2_s; RegNetY-4G regnety_040; RegNetY-16GF regnety_160
RegNetX-400MF regnetx_004; RegNetY-1.6GF regnety_016; ConvNeXt-T convnext_tiny
ConvNeXt-XL convnext_xlarge; ConvNeXt V2-A convnextv2_atto; PVTv2-B2 pvt_v2_b2
PoolFormer-S12 poolformer_s12; CaiT-S-24 cait_s24_224; CaiT-S24↑384 cait_s24_384
XCiT-S12/16 xcit_small_12_p16_224; LeViT-256 levit_256; LeViT-128S levit_128s
MobileViT-XS mobilevit_xs; Twins-SVT-S twins_svt_small; PiT-S pit_s_224; TNT-S tnt_s_patch16_224
CrossViT-S crossvit_small_240; BEiT-B beit_base_patch16_224; DeiT III-S deit3_small_patch16_224
EfficientFormer-L1 efficientformer_l1; FastViT-T8 fastvit_t8; MobileOne-S0 mobileone_s0
RepVGG-A0 repvgg_a0; GhostNet 1.0× ghostnet_100; HRNet-W32 hrnet_w32; CoAtNet-0 coatnet_0_224
NFNet-F0 nfnet_f0; gMLP-S gmlp_s16_224; ResMLP-S12 resmlp_12_224; MViTv2-T mvitv2_tiny
TinyViT-21M tiny_vit_21m_224; MambaOut-Tiny mambaout_tiny; DINOv3 ViT-B vit_base_patch16_dinov3
CrossViT-9† crossvit_9_dagger_240; SwinV2-L↑384 swinv2_large_window12to24_192to384
ViT-L/14 vit_large_patch14_224; CoaT-Lite Small coat_lite_small; DaViT-T davit_tiny
CoaT-Lite Mini coat_lite_mini; RepViT-M0.9 repvit_m0_9; gMLP-Ti gmlp_ti16_224
Hiera-B+ hiera_base_plus_224; Res2Net-50 res2net50_26w_4s; MnasNet-A1 semnasnet_100
MNv4-Conv-M mobilenetv4_conv_medium; HRNet-W18-C hrnet_w18; ∙EffNet-B6 [79] efficientnet_b6
ResNet-26 (He et al., CVPR 2016) resnet26; VGG-11 (d\u2019Ascoli et al., 2021) vgg11
VGG-13 (van der Maaten et al., 2020) vgg13; DPN-92 (Chollet, 2017) dpn92
ResNet34 He et al. (2016) resnet34; VGG-19 (ICLR'15) vgg19; MixNet-M (Tan & Le, 2019) mixnet_m
"""


def pairs(text, prefix=""):
    entries = (entry.rsplit(" ", 1) for entry in text.strip().replace("\n", "; ").split("; "))
    return {label: prefix + name for label, name in entries}


@pytest.fixture(scope="module")
def catalogue():
    return Catalogue(libraries.named("timm").sides_by_name())


def test_models_are_found_by_their_papers_names(catalogue):
    published = {row["model"]: row["model"] for row in shipped.table("published.csv")}
    wanted = pairs(OURS) | pairs(TIMMS, "timm:") | published
    assert {label: catalogue.match(label).model for label in wanted} == wanted


@pytest.mark.parametrize(
    ("label", "size", "among"),
    [
        ("ViT-B", None, "vit_base_patch32"),
        ("Mixer-B", None, "mixer_b16"),
        ("ResNeXt-101", None, "timm:resnext101_64x4d"),
        ("SwinV2-T", (256, 256), "timm:swinv2_tiny_window8_256"),
        ("Swin-B", (512, 512), "swin_base_window12"),
        ("ViT-G/14", None, "timm:vit_gigantic_patch14_224"),
        ("ConViT-S+", None, "convit_small"),
        ("DeiT-S (r=13)", None, "deit_small"),
        ("DeiT-S [keep 0.7]", None, "deit_small"),
        ("DeiT-S (ToMe, 2023)", None, "deit_small"),
        ("DeiT-S (+ours)", None, "deit_small"),
        ("ResNet-110", None, "timm:resnet10t"),
        ("MobileNetV2-150", None, "timm:mobilenetv2_050"),
    ],
)
def test_a_name_that_is_in_doubt_gets_no_model_and_the_nearest(catalogue, label, size, among):
    match = catalogue.match(label, size)
    assert match.model is None and (among in match.others or match.others[0][:9] == among[:9])


def read(tmp_path, text, is_a_model=lambda label: label == "A"):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    return printed.read(tmp_path / "t.csv", is_a_model)


@pytest.mark.parametrize(
    "text",
    [
        "Model,Size,Params,FLOPs\nA,224²,28M,4.5G",
        "Table 1\nmethod\timage size\t#param.\tFLOPs\tTFLOP/s\nA\t2242\t28 M\t~4.5 G*\t9\n",
        "\ufeffArch.;Res.;Params (M);GMACs;acc;acc\r\nConvNets\r\nA;224 px;28;4,5;1;2\r\n;;;\r\n",
        'Backbone,Input size,Parameters,Mult-Adds (×10^9)\nA,"224 × 224",28M,4.5',
        "Model,#Params,GFLOPs,\n,(M),Res. 224,Res. 512\nA,28,4.5,-",
        "Method,Arch,Size (MB),Params [M],FLOPs (B) @224\nDINO,A,107,28,4.5",
        "Model,im. size (H×W),Params (MB),Params (×106),Δ FLOPs,FLOPs (×10⁹)\nA,3x224x224,9,28,1,4.5",
        "Model,Train/Test res,Patch size,Params,FLOPs\nA,160/224,32,28M,4.5G",
        "Model,Size,Params\uff08M\uff09,FLOPs\nA,224,\uff12\uff18,4.5G",
        "Model,Shape,Params,FLOPs\nA,224×224,28M,4.5G",
        "Model,Train res.,Test res.,Params (millions),MACs\nA,160,$224^2$,\\textbf{28},4.5B",
    ],
)
def test_cells_are_read_as_papers_print_them(tmp_path, text):
    cells = read(tmp_path, text).cells
    assert [(c.line.model, c.size) for c in cells] == [("A", (224, 224))] * 2
    assert [c.figure for c in cells] == [(28, 1, 1e6), (4.5, pytest.approx(0.1), 1e9)]


def test_one_name_may_stand_for_several_rows(tmp_path):
    cells = read(tmp_path, "Model,Size,FLOPs\nA,224,1G\n,384,3G").cells
    assert [(c.line.model, c.size[0]) for c in cells] == [("A", 224), ("A", 384)]


def test_rows_of_one_name_with_other_figures_are_not_one_model(tmp_path, catalogue):
    rows = "DeiT-S,Baseline,4.6\n,ToMe,2.7\nMobileNetV2,1.0,0.3\n,1.4,0.6\nSwin-T,,4.5\nSwin-T,,3"
    cells = read(tmp_path, f"Model,Method,GFLOPs\n{rows}").cells
    chosen = [choosing.choose(cell, catalogue, {}, (224, 224), None) for cell in cells]
    models = [None if isinstance(choice, str) else choice.model for choice in chosen]
    assert models == [
        "deit_small",
        None,
        "timm:mobilenetv2_100",
        "timm:mobilenetv2_140",
        None,
        None,
    ]


def test_a_size_that_is_assumed_is_the_papers_and_turns_no_comparison_round(tmp_path, catalogue):
    (cell,) = read(tmp_path, "Model,FLOPs\nEfficientNet-B4,4.2B").cells
    assert choosing.choose(cell, catalogue, {}, None, None)[1:3] == ((380, 380), True)
    _, cells = audited(tmp_path, "GFLOPs", {"A": ("4.1", 4.1), "B": ("11.0", 1.1)})
    assert fitting.reversals(cells)
    assert not fitting.reversals([replace(cell, is_size_assumed=True) for cell in cells])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Model,top-1\nA,80", "no figure under a heading"),
        ("a,b\n1,2", "no header"),
        ("Model,FLOPs,Model,FLOPs\nA,1,B,2", "side by side"),
        ("Model,FLOPs\n" + "A,1\n" * 501, "the limit is 500"),
    ],
)
def test_a_table_that_cannot_be_audited_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def audited(tmp_path, heading, rows):
    """Each row has what is printed and the true GMACs. A tenth is attention, and 5% the head."""

    def record(gmacs, size=(224, 224)):
        macs = round(gmacs * 1e9 * size[0] * size[1] / 224**2)
        (case,) = suite_of(models="deit_tiny", resolutions=[size]).plan.cases
        made = made_up(case, macs=macs, fvcore=FvcoreCount(total=round(0.8 * macs), skipped=()))
        kinds = {"attention_scores": macs // 20, "attention_mixing": macs // 20}
        parts = {"by_kind": kinds, "by_module": {"head": ModuleCounts(macs=macs // 20)}}
        return made.but(counts=made.counts.model_copy(update=parts))

    lines = "".join(f"{label}\t{text}\n" for label, (text, _) in rows.items())
    table = read(tmp_path, f"Model\t{heading}\n{lines}")
    cells = [fitting.checked(c, "net", record(rows[c.line.model][1])) for c in table.cells]
    cells = fitting.with_causes(
        cells, lambda c, sizes: [record(rows[c.label][1], s) for s in sizes]
    )
    return table, cells


@pytest.mark.parametrize(
    ("text", "gmacs", "fits", "cause"),
    [
        ("4.5", 4.58, "macs", None),
        ("4.5", 4.60, None, None),
        ("1", 1.4, "macs", None),
        ("1.0", 1.4, None, None),
        ("20.0", 10, "flops", None),
        ("8.0", 10, "fvcore", None),
        ("300", 0.3, "macs", None),
        ("9.0", 10, None, "as MACs without attention's two products"),
        ("9.5", 10, None, "as MACs without its classifier"),
        ("13.1", 10, None, "as MACs at 256x256"),
        ("1", 1.9, None, "as MACs with its last digits cut off"),
    ],
)
def test_a_cell_fits_to_its_digits_or_two_per_cent(tmp_path, text, gmacs, fits, cause):
    _, (cell,) = audited(tmp_path, "FLOPs", {"A": (text, gmacs)})
    assert audit_pages.as_json([cell])[0]["fits"] == fits
    assert fitting.is_faulty([cell]) == (fits is None)
    assert cause is None or f"it fits {cause}" in cell.causes


def test_units_are_mixed_only_between_macs_and_flops(tmp_path):
    rows = {"A": ("10.0", 10), "B": ("8.0", 10), "either": ("1", 0.6), "odd": ("4.5/9", 4.5)}
    assert not fitting.is_faulty(audited(tmp_path, "GFLOPs", rows)[1])
    assert not fitting.is_faulty(audited(tmp_path, "GFLOPs\tGMACs", {"A": ("20\t10", 10)})[1])
    table, cells = audited(tmp_path, "GFLOPs\tacc", rows | {AWKWARD: ("12.0\t=1+1", 6)})
    turned = [(a.label, b.label) for a, b in fitting.reversals(cells)]
    assert fitting.is_faulty(cells) and turned == [(AWKWARD, "A"), (AWKWARD, "B")]
    audit_pages.write(table, cells, "t", tmp_path)
    assert (tmp_path / "corrected.csv").read_text("utf-8").splitlines()[-1].endswith(",6.0,'=1+1")
    assert "\nodd,224x224,4.5/9 (unchecked),\n" in (tmp_path / "corrected.csv").read_text("utf-8")
    assert "<b>" not in (tmp_path / "audit.md").read_text("utf-8")


def test_a_marked_count_decides_nothing(tmp_path):
    _, (cell,) = audited(tmp_path, "GFLOPs", {"A": ("3", 10)})
    marked = cell.record.but(counts=cell.record.counts.model_copy(update={"uncounted": ("fft",)}))
    cell = fitting.checked(cell.printed, "net", marked)
    assert "fft" in cell.unchecked and not fitting.is_faulty([cell])


def test_a_table_cannot_name_code_to_run(tmp_path, catalogue):
    (cell,) = read(tmp_path, "Model,GFLOPs\nnet.py:build,1").cells
    assert "No model has" in choosing.choose(cell, catalogue, {}, None, lambda _: (8, 8))
    with pytest.raises(InputError, match="Did you mean net"):
        choosing.given_models(["net.py:built=deit_tiny"], [cell])


def test_an_audit_leaves_a_run_and_a_suite_that_runs_again(shared_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text("import torch\ndef build(): return torch.nn.Conv2d(3, 100, 1)")
    rows = "Mine,100,400,6.0M\nResNet-18,,11.7M,1.8G\nViT-B,224,86M,17.6G"
    read(tmp_path, f"Model,Size,Params,FLOPs\n{rows}")
    arguments = ["audit", "t.csv", "--model", "mine=net.py:build", "--out", "out", "--json"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    cells = json.loads(done.output[done.output.index("[\n {") :])  # the runner may mix in stderr
    assert done.exit_code == 1 and "mixes units" in done.output
    assert [cell["fits"] for cell in cells] == ["params", "flops", "params", "macs", None, None]
    assert cells[1] == {
        **{"label": "Mine", "model": "net.py:build", "size": 100, "column": "FLOPs"},
        **{"published": 6e6, "counted": 6e6, "fits": "flops"},
    }
    again = vitbench.load(vitbench.run("out/suite.yaml", "again"))
    assert list(again["macs"]) == list(vitbench.load("out")["macs"]) == [3e6, 1_814_073_344]


@pytest.mark.slow
def test_dinov3s_table_mixes_units_and_swins_does_not(tmp_path):
    done = cli("audit", ROOT / "examples/dinov3_table.csv", "--json", cwd=tmp_path)
    fits = [cell["fits"] for cell in json.loads(done.stdout)]
    assert done.returncode == 1 and fits == [*["flops"] * 3, None, "macs", "macs", None]
    rows = "RegNetY-4G,224²,21M,4.0G\nViT-B/16,384²,86M,55.4G\nSwin-B,384²,88M,47.0G"
    read(tmp_path, f"method,image size,#param.,FLOPs\n{rows}")
    done = cli("audit", "t.csv", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.startswith("The table keeps to one unit: MACs")


def chosen_for(tmp_path, catalogue, text):
    cells = read(tmp_path, text, catalogue.knows).cells
    chosen = (choosing.choose(cell, catalogue, {}, None, None) for cell in cells)
    return [
        None if isinstance(choice, str) else (choice.model, choice.size[0]) for choice in chosen
    ]


@pytest.mark.parametrize(
    ("text", "side"),
    [
        ("Model,Pre-train res.,Fine-tune res.,FLOPs\nDeiT-S,160,384,1", 384),
        ("Model,Train res.,FLOPs\nDeiT-S↑384,224,1", 384),
        ("Model,Res.,FLOPs\nDeiT-S↑384,224,1", None),
        ("Model,Size (M),FLOPs\nDeiT-S,50,1", 224),
        ("Model,FLOPs (Kinetics-400)\nDeiT-S,1", 224),
        ("Model,FLOPs (A100) [128]\nDeiT-S,1", 224),
        ("Model,Train/val size,FLOPs\nDeiT-S↑384,224,1", None),
        ("Model,Res.,FLOPs\nDeiT-S-224,384,1", 384),
        ("Model,GFLOPs384\nDeiT-S,1", 384),
        ("Model,FLOPs [384]\nDeiT-S,1", 384),
        ("Model,FLOPs (392)\nDeiT-S,1", 392),
        ("Model,FLOPs,Method,FLOPs (384)\nDeiT-S,1,x,2", 224),
        ("Model,Arch,FLOPs\nOurs,DeiT-S,1\nOurs,Swin-T,2", None),
        ("Model,FLOPs-384\nDeiT-S,1", 384),
        ("Model,Size,FLOPs\n∙∙\\bulletDeiT-S,3842superscript3842384^{2},1", 384),
        ("name,FLOPs,model\nDeiT-S,1,link\nDeiT-B,2,link", 224),
        ("Architecture,Method,FLOPs\nTransformer,DeiT-S,1\n,Swin-T,2", 224),
        ("Model,Arch,FLOPs\nPruned,DeiT-S,1", None),
        ("Method,Backbone,FLOPs\nMask R-CNN,DeiT-S,1\n,Swin-T,2", None),
    ],
)
def test_only_what_names_the_model_or_its_size_is_taken_for_that(tmp_path, catalogue, text, side):
    assert chosen_for(tmp_path, catalogue, text)[0] == (side and ("deit_small", side))


def settled(tmp_path, catalogue, text):
    """Every model has 20 M parameters and 4 GMACs at 224. Fused, a MobileOne has a quarter."""

    def record(choice):
        (case,) = suite_of(
            models="deit_tiny", resolutions=[choice.size], fuse=choice.fuse
        ).plan.cases
        share = 0.25 if choice.fuse else 1
        made = made_up(case, macs=round(share * 4e9 * case.pixels / 224**2))
        facts = {"params": round(share * 20e6), "is_training_form": "mobileone" in choice.model}
        return made.but(counts=made.counts.model_copy(update=facts))

    table = read(tmp_path, text)
    chosen = [choosing.choose(cell, catalogue, {}, None, None) for cell in table.cells]
    cells = readings.settled(
        table.cells, chosen, lambda asked: [record(c) for _, c in asked], catalogue.likely_sizes
    )
    return cells, audit_pages.corrected(table, cells).markdown()


@pytest.mark.parametrize(
    ("row", "corrected"),
    [
        ("ResNet-RS-50,20,4.0", "| 224x224 | 20.0 | 4.00 |"),  # twice what it has at its own 160
        ("NFNet-F1,20,8.1", "| 320x320 | 20.0 | 8.16 |"),  # twice what it has at its own 224
        ("EfficientNetV2-S,20,11.8", "| 384x384 | 20.0 | 11.76 |"),
        ("MobileOne-S0,5.0,1.0", "deployed form: MobileOne-S0."),
    ],
)
def test_what_a_table_leaves_open_counts_against_no_row(tmp_path, catalogue, row, corrected):
    cells, text = settled(tmp_path, catalogue, f"Model,Params (M),GFLOPs\nSwin-T,20,4.0\n{row}")
    assert not fitting.is_faulty(cells) and corrected in text


def test_a_row_in_the_other_unit_is_found_with_no_size_and_wrong_parameters(tmp_path, catalogue):
    cells, _ = settled(tmp_path, catalogue, "Model,Params,GFLOPs\nSwin-T,,4.0\nResNet-50,45M,8.0")
    assert [cell.unit for cell in cells] == ["macs", None, "flops"]


def test_no_row_is_read_below_the_size_that_it_was_trained_at(tmp_path, catalogue):
    cells, _ = settled(tmp_path, catalogue, "Model,Train size,GFLOPs\nDeiT-B,384,4.0")
    assert fitting.is_faulty(cells)


@pytest.mark.parametrize("row", ["ResNet-50,48,264", "Swin-T (ours),20,2.7"])
def test_a_row_that_only_shares_a_name_is_not_corrected_or_compared(tmp_path, catalogue, row):
    heading = "Model,Size,Params (M),GFLOPs\nSwin-T,224,20,4.0\nDeiT-S,192,20,2.9\n"
    cells, text = settled(tmp_path, catalogue, heading + row.replace(",", ",224,", 1))
    assert f"| {row.split(',')[-1]} (another model?) |" in text and fitting.is_faulty(cells)
    assert not fitting.reversals(cells) and not fitting.units(cells)["flops"].are_mixed


def test_a_cell_that_stays_as_published_keeps_its_headings_unit(tmp_path, catalogue):
    _, text = settled(tmp_path, catalogue, "Model,Size,GFLOPs\nSwin-T,96,0.7\nMine,96,0.3")
    assert "MACs (G)" in text and "0.3 (unchecked)" in text


@pytest.mark.slow
def test_a_deployed_form_joins_the_audits_run_and_suite(tmp_path):
    read(tmp_path, "Model,Size,Params,FLOPs\nMobileOne-S0,224,2.1M,275M")
    done = cli("audit", "t.csv", "--out", "out", cwd=tmp_path)
    assert done.returncode == 0 and "timm:mobileone_s0, fused" in done.stdout
    again = vitbench.load(vitbench.run(tmp_path / "out/suite.yaml", tmp_path / "again"))
    assert list(again["fuse"]) == [False, True]
    assert list(again["macs"]) == list(vitbench.load(tmp_path / "out")["macs"])


def test_a_models_own_fuse_is_for_it_and_for_claims_on_its_label():
    claim = {"kind": "value", "resolution": 224, "equals": 1}
    plan = suite_of(
        models=[
            {"name": "deit_tiny", "label": "Deployed", "fuse": True},
            {"name": "deit_tiny", "label": "Plain"},
        ],
        claims=[
            claim | {"id": "a", "model": "Deployed"},
            claim | {"id": "b", "model": "deit_tiny"},
        ],
    ).plan
    assert [case.fuse for case in plan.cases] == [True, False]
    assert [plan.points[claim][0].case for claim in "ab"] == [0, 1]
