"""Small networks to compile, each with the shape of an example input."""

import torch
from torch import nn
from torch.nn import functional as F


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (q @ k.transpose(2, 3) * 0.25).softmax(-1)
        return x + self.out((weights @ v).transpose(1, 2).flatten(2))


class ViT(nn.Module):
    """Patch embedding, a class token and attention."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Conv2d(3, 48, 4, stride=4)
        self.token = nn.Parameter(torch.randn(1, 1, 48))
        self.attention = Attention(48, 3)
        self.head = nn.Linear(48, 10)

    def forward(self, x):
        x = self.embed(x).flatten(2).transpose(1, 2)
        x = self.attention(torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1))
        return self.head(x[:, 0] + x[:, 1:].mean(1))


class Swin(nn.Module):
    """Attention in shifted 4 by 4 windows, then patch merging."""

    def __init__(self):
        super().__init__()
        self.attention = Attention(24, 2)
        self.merge = nn.Sequential(nn.LayerNorm(96), nn.Linear(96, 48))

    def forward(self, x):
        b, h, w, c = x.shape
        x = x.roll((-2, -2), (1, 2)).view(b, h // 4, 4, w // 4, 4, c)
        x = self.attention(x.transpose(2, 3).reshape(-1, 16, c))
        x = x.view(b, h // 4, w // 4, 4, 4, c).transpose(2, 3).reshape(b, h, w, c)
        x = x.roll((2, 2), (1, 2))
        return self.merge(torch.cat([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)], -1))


class ConvNeXt(nn.Module):
    """A stem, a block with global response normalisation, and a downsampling layer."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 40, 2, stride=2)
        self.depthwise = nn.Conv2d(40, 40, 7, padding=3, groups=40)
        self.expand = nn.Sequential(nn.LayerNorm(40), nn.Linear(40, 160), nn.GELU())
        self.project = nn.Linear(160, 40)
        self.scale = nn.Parameter(torch.ones(40))
        self.down = nn.Conv2d(40, 80, 2, stride=2)

    def forward(self, x):
        x = self.stem(x)
        y = self.expand(self.depthwise(x).permute(0, 2, 3, 1))
        energy = y.norm(dim=(1, 2), keepdim=True)
        y = y + y * energy / (energy.mean(-1, keepdim=True) + 1e-6)
        return self.down(x + (self.scale * self.project(y)).permute(0, 3, 1, 2))


class UNet(nn.Module):
    """Two levels: one rises by repeating pixels, one by a transposed convolution."""

    def __init__(self):
        super().__init__()

        def block(inputs, outputs):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
            return nn.Sequential(convolution, nn.GroupNorm(2, outputs), nn.SiLU())

        self.down = nn.ModuleList([block(3, 8), block(8, 16), block(16, 16)])
        self.up = nn.ModuleList([block(32, 16), block(16, 8)])
        self.rise = nn.ConvTranspose2d(16, 8, 2, stride=2)

    def forward(self, x):
        top = self.down[0](x)
        middle = self.down[1](F.max_pool2d(top, 2))
        x = self.down[2](F.avg_pool2d(middle, 2))
        b, c, h, w = x.shape
        x = x[:, :, :, None, :, None].expand(b, c, h, 2, w, 2).reshape(b, c, 2 * h, 2 * w)
        x = self.up[0](torch.cat([x, middle], 1))
        return self.up[1](torch.cat([self.rise(x), top], 1))


class MobileNet(nn.Module):
    """An inverted residual block with squeeze and excitation."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 24, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(24),
            nn.Hardswish(),
            nn.Conv2d(24, 72, 5, stride=2, padding=2, groups=24, bias=False),
            nn.BatchNorm2d(72),
            nn.ReLU6(),
        )
        self.gate = nn.Sequential(
            nn.Conv2d(72, 18, 1), nn.ReLU(), nn.Conv2d(18, 72, 1), nn.Hardsigmoid()
        )
        self.project = nn.Conv2d(72, 24, 1)

    def forward(self, x):
        x = self.body(x)
        return self.project(x * self.gate(x.mean((2, 3), keepdim=True)))


class Audio(nn.Module):
    """A strided encoder, causal dilated gates and a transposed decoder."""

    def __init__(self):
        super().__init__()
        self.encode = nn.Conv1d(2, 20, 10, stride=5)
        self.norm = nn.GroupNorm(20, 20)
        self.gates = nn.ModuleList(nn.Conv1d(20, 40, 3, dilation=d) for d in (1, 3))
        self.decode = nn.ConvTranspose1d(20, 6, 6, stride=3)

    def forward(self, x):
        x = F.gelu(self.norm(self.encode(x)))
        for gate in self.gates:
            x = x + F.glu(gate(F.pad(x, (2 * gate.dilation[0], 0))), 1)
        return self.decode(F.avg_pool1d(x, 3, 2))[..., 2:-2].tanh()


class Mixer(nn.Module):
    """An MLP-Mixer layer on each frame of a clip."""

    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(36) for _ in range(2))
        self.tokens = nn.Sequential(nn.Linear(49, 28), nn.GELU(), nn.Linear(28, 49))
        self.channels = nn.Sequential(nn.Linear(36, 72), nn.GELU(), nn.Linear(72, 36))

    def forward(self, x):
        x = x + self.tokens(self.norms[0](x).transpose(2, 3)).transpose(2, 3)
        x = x + self.channels(self.norms[1](x))
        return (x[:, 1:] - x[:, :-1]).mean(2)


class Volume(nn.Module):
    """Convolutions and pools in three dimensions."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv3d(2, 6, 3, padding=1),
            nn.BatchNorm3d(6),
            nn.ReLU(),
            nn.AvgPool3d((1, 2, 2)),
            nn.Conv3d(6, 12, 3, padding=1),
            nn.LeakyReLU(),
        )

    def forward(self, x):
        return self.body(x).amax(2)


class TemporalShift(nn.Module):
    """Channels shifted along time, a convolution on each frame, and a slow pathway."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(16, 16, 3, padding=1)

    def forward(self, x):
        later = F.pad(x[:, 1:, :4], (0, 0, 0, 0, 0, 0, 0, 1))
        earlier = F.pad(x[:, :-1, 4:8], (0, 0, 0, 0, 0, 0, 1, 0))
        y = self.convolution(torch.cat([later, earlier, x[:, :, 8:]], 2).flatten(0, 1))
        return (x + y.view_as(x)).relu()[:, ::2].mean((3, 4))


class Rearrange(nn.Module):
    """Sliding windows, interleaving, flips, tiling and concatenation."""

    def forward(self, x):
        mirrored = torch.cat([x.flip(2), x[:, :, 1:]], 2)
        woven = torch.stack([x, x.flip(1).sin()], 3).flatten(2)
        windows = x.unfold(2, 5, 3).cos()
        stretched = x.repeat_interleave(3, 1)[:, 1::2].exp()
        tiled = x.transpose(1, 2).repeat(1, 2, 1).tril()
        return mirrored.tanh(), woven.square(), windows, stretched, tiled


NETWORKS = {
    "vit": (ViT, (5, 3, 28, 44)),
    "swin": (Swin, (3, 20, 28, 24)),
    "convnext": (ConvNeXt, (5, 3, 28, 44)),
    "unet": (UNet, (5, 3, 28, 44)),
    "mobilenet": (MobileNet, (5, 3, 38, 54)),
    "audio": (Audio, (5, 2, 523)),
    "mixer": (Mixer, (5, 7, 49, 36)),
    "volume": (Volume, (3, 2, 10, 20, 28)),
    "shift": (TemporalShift, (3, 7, 16, 10, 14)),
    "rearrange": (Rearrange, (5, 14, 38)),
}
