"""Classifies an image with microsoft/resnet-50, in float32 and in int8, on fastgemm.

    pip install ".[examples]"
    python examples/resnet50.py photo.jpg

The int8 ranges are calibrated on the image and its mirror. A deployment would calibrate once,
on a few hundred images.
"""

import argparse
import itertools
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import fastgemm as fg

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def fold_batch_norm(tensors, name):
    """OHWI filters and a bias that do the work of a convolution and its normalization."""
    norm = {
        part: tensors[f"{name}.normalization.{part}"]
        for part in ("weight", "bias", "running_mean", "running_var")
    }
    factor = norm["weight"] / np.sqrt(norm["running_var"] + np.float32(1e-5))
    filters = tensors[f"{name}.convolution.weight"] * factor[:, None, None, None]
    return filters.transpose(0, 2, 3, 1), norm["bias"] - norm["running_mean"] * factor


def max_pool(x):
    """3x3 with stride 2. Padding with zeros is right after a ReLU."""
    x = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    x = np.maximum(np.maximum(x[:, :-2:2], x[:, 1:-1:2]), x[:, 2::2])
    return np.maximum(np.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]), x[:, :, 2::2])


class ResNet:
    """The wiring of a bottleneck ResNet. Activations have names, so that each can have a scale."""

    def __init__(self, tensors):
        self.tensors, self.layers, self.convolution_seconds = tensors, {}, 0.0

    def __call__(self, images):
        self.convolution_seconds = 0.0
        stem = "resnet.embedder.embedder"
        x, source = max_pool(self.convolve(stem, self.enter(images), "image", stem, stride=2)), stem
        for stage in itertools.count():
            if f"resnet.encoder.stages.{stage}.layers.0.layer.0.convolution.weight" not in self.tensors:
                return self.classify(x, source)
            for index in itertools.count():
                block = f"resnet.encoder.stages.{stage}.layers.{index}"
                if f"{block}.layer.0.convolution.weight" not in self.tensors:
                    break
                # One scale for a whole stage lets its shortcuts be added as they are.
                x, source = (
                    self.block(block, x, source, f"stage {stage}", 2 if stage and not index else 1),
                    f"stage {stage}",
                )

    def block(self, name, x, source, target, stride):
        first, second, third = (f"{name}.layer.{i}" for i in range(3))
        y = self.convolve(first, x, source, first)
        y = self.convolve(second, y, first, second, stride)
        y = self.convolve(third, y, second, target, relu=False)
        if f"{name}.shortcut.convolution.weight" in self.tensors:
            x = self.convolve(f"{name}.shortcut", x, source, target, stride, relu=False)
        y += x
        return self.activate(y, target)

    def convolve(self, name, x, source, target, stride=1, relu=True):
        if name not in self.layers:
            filters, bias = fold_batch_norm(self.tensors, name)
            weights, params = self.prepare(filters, bias, source, target, relu)
            self.layers[name] = fg.Conv2d(weights, params, stride=stride, padding=filters.shape[1] // 2)
        start = time.perf_counter()
        y = self.layers[name](x)
        self.convolution_seconds += time.perf_counter() - start
        return y


class FloatResNet(ResNet):
    def __init__(self, tensors):
        super().__init__(tensors)
        self.classifier = fg.Linear(
            tensors["classifier.1.weight"], fg.GemmParams(bias=tensors["classifier.1.bias"])
        )

    def enter(self, images):
        return images

    def prepare(self, filters, bias, source, target, relu):
        return filters, fg.GemmParams(bias=bias, clamp=(0, np.inf) if relu else None)

    def activate(self, x, name):
        return np.maximum(x, 0, out=x)

    def classify(self, x, source):
        return self.classifier(x.mean(axis=(1, 2)))


class Calibrator(FloatResNet):
    """Records the largest value of each activation."""

    def __init__(self, tensors):
        super().__init__(tensors)
        self.largest = defaultdict(lambda: 1e-6)

    def record(self, name, x):
        self.largest[name] = max(self.largest[name], float(x.max()))
        return x

    def convolve(self, name, x, source, *rest, **options):
        return super().convolve(name, self.record(source, x), source, *rest, **options)

    def activate(self, x, name):
        return self.record(name, super().activate(x, name))


class Int8ResNet(ResNet):
    """Activations are uint8. The two sides of a residual sum are int16, in the units of that sum."""

    IMAGE_SCALE, IMAGE_ZERO = 4.76 / 255, 114  # spans every normalized pixel value

    def __init__(self, tensors, calibration_images):
        super().__init__(tensors)
        calibrator = Calibrator(tensors)
        calibrator(calibration_images)
        self.scales = {name: value / 255 for name, value in calibrator.largest.items()} | {
            "image": self.IMAGE_SCALE
        }
        self.classifier = fg.Linear.from_float(tensors["classifier.1.weight"], tensors["classifier.1.bias"])

    def enter(self, images):
        return fg.quantize(images, np.uint8, scale=self.IMAGE_SCALE, zero_point=self.IMAGE_ZERO)[0]

    def prepare(self, filters, bias, source, target, relu):
        weights, weight_scales, _ = fg.quantize(filters, axis=0)
        # A dead channel has tiny weights, and would need a bias beyond int32 in their units.
        weight_scales = np.maximum(weight_scales, np.abs(bias) / self.scales[source] / 2**24)
        weights = fg.quantize(filters, axis=0, scale=weight_scales)[0]
        return weights, fg.GemmParams(
            a_scale=self.scales[source],
            a_zero_point=self.IMAGE_ZERO if source == "image" else 0,
            b_scale=weight_scales,
            bias=np.rint(bias / (self.scales[source] * weight_scales)).astype(np.int32),
            out_scale=self.scales[target],
            out_dtype=np.uint8 if relu else np.int16,  # uint8 saturates at zero, which is the ReLU
            clamp=None if relu else (-16000, 16000),
            rounding="float",
        )

    def activate(self, x, name):
        return np.clip(x, np.int16(0), np.int16(255), out=x).astype(np.uint8)

    def classify(self, x, source):
        return self.classifier(x.mean(axis=(1, 2), dtype=np.float32) * np.float32(self.scales[source]))


def load_image(path):
    """As the model's own preprocessor does: the short side to 256, then the central 224."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    width, height = (int(side * 256 / min(image.size)) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC), np.float32)
    top, left = (height - 224) // 2, (width - 224) // 2
    return ((pixels[top : top + 224, left : left + 224] / 255 - MEAN) / DEVIATION)[None]


def load_model(name):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    def path(file):
        return Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))

    return load_file(path("model.safetensors")), json.loads(path("config.json").read_text())["id2label"]


def report(tensors, labels, image):
    calibration = np.concatenate([image, image[:, :, ::-1]])
    for title, network in [("float32", FloatResNet(tensors)), ("int8", Int8ResNet(tensors, calibration))]:
        times = []
        for _ in range(10):
            start = time.perf_counter()
            logits = network(image)[0]
            times.append((time.perf_counter() - start, network.convolution_seconds))
        whole, convolutions = min(times)
        print(f"{title}: {whole * 1e3:.1f} ms, of which convolutions {convolutions * 1e3:.1f} ms")
        odds = np.exp(logits - logits.max())
        for index in np.argsort(-logits)[:3]:
            print(f"  {odds[index] / odds.sum():6.1%}  {labels[str(index)]}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", default="microsoft/resnet-50", help="a Hugging Face name, or a folder")
    arguments = parser.parse_args()
    try:
        image = load_image(arguments.image)
    except OSError as error:
        parser.error(str(error))
    print(f"threads: {fg.get_num_threads()}")
    report(*load_model(arguments.model), image)


if __name__ == "__main__":
    main()
