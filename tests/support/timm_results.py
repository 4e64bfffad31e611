"""Our figures of timm's, written back in the form of timm's own files."""

from vitbench.results.published import timm_figures


def timms_table(gpu):
    lines = [
        f"{model},{side},{speed.images_a_second},{speed.batch_size},{speed.million_params or ''}"
        for (model, side), speed in timm_figures.speeds(gpu).items()
    ]
    return "\n".join(
        ["model,infer_img_size,infer_samples_per_sec,infer_batch_size,param_count", *lines]
    )


def timms_scores():
    lines = [
        f"{model}.{tag},{side},{top1}"
        for (model, side), own in timm_figures.top1().items()
        for tag, top1 in own.items()
    ]
    return "\n".join(["model,img_size,top1", *lines])
