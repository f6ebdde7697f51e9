"""The published architectures, cut down to what their features need. Each maps [1, C, *space] to [1, N]."""

import torch
from torch import Tensor, nn

# MONAI 1.4 merged these corners of each 2³ block, two of them twice, and SwinBrain learnt on that.
MERGED_CORNERS = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (0, 1, 0), (0, 0, 1), (1, 1, 1))

SLAB_ROWS = 24


def _in_slabs(stem: nn.Module, images: Tensor, halo: int) -> Tensor:
    """A stem that halves its input, and sees at most an even `halo` of rows beyond it, a few rows at a time.

    Its 64 channels at full resolution would otherwise take gigabytes.
    """
    parts = []
    for start in range(0, images.shape[2], SLAB_ROWS):
        before = min(start, halo)
        halved = stem(images[:, :, start - before : start + SLAB_ROWS + halo])
        parts.append(halved[:, :, before // 2 :][:, :, : SLAB_ROWS // 2])
    return torch.cat(parts, 2).contiguous(memory_format=torch.channels_last_3d)


class CNN3D(nn.Module):
    """Its weights are torch's first draws from seed 0, in this order."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            for before, after in ((1, 64), (64, 64), (64, 128), (128, 256)):
                # Pooling before the ReLU gives the same values for an eighth of its work.
                convolution = nn.Conv3d(before, after, 3, padding=1)
                layers += [convolution, nn.MaxPool3d(2), nn.ReLU(inplace=True), nn.BatchNorm3d(after)]
            self.blocks, self.linear = nn.Sequential(*layers), nn.Linear(256, 512)

    def forward(self, images: Tensor) -> Tensor:
        features = self.blocks[4:](_in_slabs(self.blocks[:4], images, 2))
        return self.linear(features.mean((2, 3, 4))).relu()


def resnet18(stem_stride: int, shortcut_bias: bool) -> nn.Module:
    from monai.networks.nets import ResNet

    return ResNet(
        "basic",
        [2, 2, 2, 2],
        [64, 128, 256, 512],
        n_input_channels=1,
        conv1_t_stride=stem_stride,
        feed_forward=False,
        bias_downsample=shortcut_bias,
    )


class FineResNet(nn.Module):
    """A ResNet-18 whose stem has no stride."""

    def __init__(self) -> None:
        super().__init__()
        for name, part in resnet18(1, True).named_children():
            self.add_module(name, part)

    def forward(self, images: Tensor) -> Tensor:
        parts = list(self.children())
        return nn.Sequential(*parts[4:])(_in_slabs(nn.Sequential(*parts[:4]), images, 4)).flatten(1)


class FirstToken(nn.Module):
    """BrainIAC has no class token, so its first is that of a corner's patch."""

    def __init__(self) -> None:
        from monai.networks.nets import ViT

        super().__init__()
        vit = ViT(1, (96, 96, 96), (16, 16, 16), hidden_size=768, mlp_dim=3072, num_layers=12, num_heads=12)
        self.patch_embedding, self.blocks, self.norm = vit.patch_embedding, vit.blocks, vit.norm
        for block in self.blocks:  # some releases of MONAI make these, though nothing calls them
            block.cross_attn = block.norm_cross_attn = nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(nn.Sequential(*self.blocks)(self.patch_embedding(images))[:, 0])


class _Merging(nn.Module):
    def __init__(self, dim: int, **_: object) -> None:
        super().__init__()
        self.reduction, self.norm = nn.Linear(8 * dim, 2 * dim, bias=False), nn.LayerNorm(8 * dim)

    def forward(self, tokens: Tensor) -> Tensor:
        corners = [tokens[:, x::2, y::2, z::2] for x, y, z in MERGED_CORNERS]
        return self.reduction(self.norm(torch.cat(corners, -1)))


class SwinBottleneck(nn.Module):
    def __init__(self) -> None:
        from monai.networks.nets import SwinUNETR

        super().__init__()
        whole = SwinUNETR(in_channels=3, out_channels=3, feature_size=24, downsample=_Merging)  # type: ignore[arg-type]
        self.swinViT, self.encoder10 = whole.swinViT, whole.encoder10

    def forward(self, images: Tensor) -> Tensor:
        return self.encoder10(self.swinViT(images, True)[4]).mean((2, 3, 4))
