from test_families import small

from vitbench.subject.inside import inspection


def test_windows_padding_and_backend_are_described():
    models = [small(name) for name in ("swin_tiny", "maxvit_tiny", "t2t_vit_7")]
    shapes = {"stages.0.blocks.0.attn": (1, 16, 24, 32)}
    expected = [
        {"attention": "sdpa", "window": "7x7", "padding": "16x24 to 21x28"},
        {"attention": "sdpa", "window": "4x4", "partition": "4x4"},
        {"attention": "sdpa"},
    ]
    assert [inspection.describe(model, shapes) for model in models] == expected


def test_backends_and_shortcuts():
    convit, mixer = small("convit_tiny"), small("mixer_s16")
    assert (inspection.has_shortcuts(convit), inspection.has_shortcuts(mixer)) == (True, False)
    inspection.set_backend(convit, "flex")
    convit.blocks[0].attn.backend = "math"
    inspection.replace_flex(convit, "sdpa")
    assert [block.attn.backend for block in convit.blocks] == ["math", "sdpa", "sdpa"]
