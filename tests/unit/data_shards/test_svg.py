"""The strokes read from an SVG lie where a renderer, resvg, shows lines."""

import gzip
import io
from itertools import pairwise

import numpy as np
import pytest
import resvg_py
from PIL import Image

from photo2strokes import Sketch
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg

LINES = [f"M10 {y}L190 {y + 90}" for y in range(7, 105, 12)]
HATCH = "".join(f'<path d="{line}"/>' for line in LINES)
STAR = "M100 20 148 168 22 76H178L52 168Z"
RINGS = "M30 30H170V170H30Z M70 70H130V130H70Z"
YELLOW = "#ffe680"  # light, so that the renderer's dark pixels are the lines


def svg(body, root='width="200" height="200"'):
    spaces = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f'<svg {spaces} {root}><g fill="none" stroke="#000" stroke-width="1.5">{body}</g></svg>'


def clipped(clip, attributes="", body=HATCH):
    return svg(f'<clipPath id="c" {attributes}>{clip}</clipPath><g clip-path="url(#c)">{body}</g>')


def masked(mask, attributes=""):
    return svg(f'<mask id="m" stroke="none" {attributes}>{mask}</mask><g mask="url(#m)">{HATCH}</g>')


SHOWN = {
    "child and attribute selectors": svg(f'<style>g > path[d="{LINES[4]}"], g path:first-child {{stroke:none}}</style>{HATCH}'),
    "specificity": svg(f'<style>#a path {{stroke:none}} .b path {{stroke:red}}</style><g id="a" class="b">{HATCH}</g><path d="{STAR}"/>'),
    "important": svg(f'<style>.a {{stroke:none !important}}</style><path class="a" style="stroke:#000" d="{RINGS}"/><path d="{STAR}"/>'),
    "display in a sheet": svg(f'<style><![CDATA[ /* a */ .a {{display:none}} ]]></style><g class="a">{HATCH}</g><path d="{STAR}"/>'),
    "visible in hidden": svg(f'<g visibility="hidden">{HATCH}<path visibility="visible" d="{STAR}"/></g>'),
    "switch": svg(f'<switch><g requiredExtensions="x">{HATCH}</g><a><path d="{STAR}"/></a><g>{HATCH}</g></switch>'),
    "units": svg('<rect x="1cm" y="10%" width="1in" height="4em" rx="9pt" font-size="20"/><circle cx="70%" cy="30mm" r="20%"/>'),
    "slice": svg(HATCH, 'width="200" height="100" viewBox="0 0 200 200" preserveAspectRatio="xMidYMax slice"'),
    "stretched": svg(HATCH, 'width="120" height="200" viewBox="-20,40,200,100" preserveAspectRatio="none"'),
    "size in percent": svg(HATCH, 'width="100%" height="100%" viewBox="50 50 200 200"'),
    "nested and cut": svg(f'<svg x="30" y="40" width="90" height="70">{HATCH}</svg>'),
    "nested and overflowing": svg(f'<svg x="30" y="40" width="90" height="70" overflow="visible">{HATCH}</svg>'),
    "symbol": svg(f'<symbol id="s" viewBox="0 0 200 100">{HATCH}</symbol><use href="#s" y="20" width="150" height="150" transform="rotate(10)"/>'),
    "use inherits": svg(f'<defs><path id="p" d="{STAR}"/></defs><use xlink:href="#p" stroke="none"/><use href="#p" x="9" transform="skewX(9) scale(.7)"/>'),
    "origin": svg(f'<path d="{STAR}" transform="rotate(30) scale(.6)" transform-origin="center"/>'),
    "css transform": svg(f'<path d="{STAR}" style="transform: matrix(.5,0,0,.7,30,20)"/>'),
    "clip of two shapes": clipped('<circle cx="60" cy="60" r="40"/><rect x="90" y="80" width="70" height="90"/>'),
    "nonzero clip": clipped(f'<path d="{STAR}"/>'),
    "even-odd clip": clipped(f'<path d="{RINGS}" clip-rule="evenodd"/>'),
    "clip by box": clipped('<circle cx=".5" cy=".5" r=".3"/>', 'clipPathUnits="objectBoundingBox"'),
    "moved clip": clipped('<use href="#r"/>', 'transform="rotate(20)"', f'<defs><rect id="r" x="60" y="-60" width="80" height="300"/></defs>{HATCH}'),
    "clip in a clip": clipped('<circle cx="90" cy="90" r="70"/>', body=f'<clipPath id="d"><rect width="99" height="200"/></clipPath><g style="clip-path:url(\'#d\')" transform="translate(20)">{HATCH}</g>'),
    "clip that is not there": svg(f'<g clip-path="url(#gone)">{HATCH}</g>'),
    "mask of one shape": masked('<circle cx="99" cy="99" r="60" fill="#fff"/>'),
    "mask with a stroke": masked('<rect width="200" height="200" fill="white"/><path d="M0 0 200 200" stroke="#000" stroke-width="50"/>'),
    "alpha mask": masked('<circle cx="99" cy="99" r="60" fill="#000"/>', 'style="mask-type:alpha"'),
    "mask by box": masked('<rect width=".5" height="1" fill="#fff"/>', 'maskContentUnits="objectBoundingBox"'),
    "mask's own region": masked('<rect width="200" height="200" fill="#fff"/>', 'maskUnits="userSpaceOnUse" x="50" y="0" width="60" height="200"'),
    "surface with no outline": svg(f'{HATCH}<circle cx="99" cy="99" r="60" fill="{YELLOW}" stroke="none"/>'),
    "surface with a hole": svg(f'{HATCH}<path d="{RINGS}" fill="{YELLOW}" fill-rule="evenodd"/>'),
    "surface without one": svg(f'{HATCH}<path d="{RINGS}" fill="{YELLOW}"/>'),
    "gradient": svg(f'<linearGradient id="g"><stop stop-color="{YELLOW}"/><stop offset="1" stop-color="#cfc"/></linearGradient>{HATCH}<path d="{RINGS}" fill="url(#g)"/>'),
    "clipped surface": svg(f'{HATCH}<clipPath id="c"><rect width="99" height="200"/></clipPath><path d="{RINGS}" fill="{YELLOW}" clip-path="url(#c)"/>'),
    "brush": svg(f'{HATCH}<path d="M60 60 140 140" stroke="white" stroke-width="50" stroke-linecap="round"/>'),
    "translucent by rgba": svg(f'{HATCH}<path d="{RINGS}" stroke="none" fill="rgba(255,255,255,.2)"/>'),
    "translucent group": svg(f'{HATCH}<g opacity=".2"><path d="M99 50V150"/><path d="{RINGS}" stroke="none" fill="#fff"/></g>'),
    "multiplied": svg(f'{HATCH}<path d="{RINGS}" stroke="none" fill="{YELLOW}" style="mix-blend-mode:multiply"/>'),
    "outline under its fill": svg(f'<path d="{RINGS[:19]}" stroke-width="4"/><path d="{RINGS[:19]}" stroke="none" fill="{YELLOW}"/>'),
    "a new page": svg(f'{HATCH}<rect width="200" height="200" fill="#fff" stroke="none"/><path d="{STAR}"/>'),
    "along its clip": clipped('<circle cx="99" cy="99" r="70"/>', body='<circle cx="99" cy="99" r="70" transform="rotate(7 99 99)" stroke-width="3"/>'),
    "along the page": svg('<path d="M10 200.3H190L200.004 20" stroke-width="3"/>'),
    "tint over the page": svg(f'{HATCH}<rect width="200" height="200" stroke="none" fill="{YELLOW}" style="mix-blend-mode:multiply"/>'),
    "flat colour under lines": svg(f'<path d="M20 180 100 20 180 180Z" stroke="none" fill="{YELLOW}"/><path d="M20 180 100 20 180 180Z"/>'),
    "sloppy syntax": svg('<polyline points="10,10 90,90 150,20 7"/><path d="Z"/><path d=""/>'),
    "off the page": svg('<path d="M-900 50 100 70 900 -300 100 150V1e6"/><circle cx="200" cy="200" r="50"/>'),
}  # fmt: skip


@pytest.mark.parametrize("name", SHOWN)
def test_the_strokes_lie_where_a_renderer_shows_lines(name):
    picture = resvg_py.svg_to_bytes(SHOWN[name], background="#fff", zoom=2, dpi=96, skip_system_fonts=True)
    shown = np.asarray(Image.open(io.BytesIO(picture)).convert("L")) < 140
    sketch, side = parse_svg(SHOWN[name].encode()), max(shown.shape)
    assert tuple(2 * np.array(sketch.size)) == shown.shape[::-1]
    ours = (raster.ink([2 * stroke / side for stroke in sketch.strokes], side, 0.002) > 60)[
        : len(shown), : shown.shape[1]
    ]
    assert raster.distance_to(shown)[ours].max() < 4 and raster.distance_to(ours)[shown].max() < 6


def star(sheet="", style="", root='viewBox="0 0 200 200"', before=""):
    return svg(f'<style>{sheet}</style>{before}<path d="{STAR}" style="{style}"/>', root)


@pytest.mark.parametrize(
    "text",
    [
        star("path {stroke:none} @media screen and (prefers-color-scheme:light), print {path {stroke:#000}}"),
        star("@media print {path {stroke:none}} @media not all {path {stroke:none}} path:hover {stroke:none}"),
        star("path {stroke:none} @media not (prefers-color-scheme: dark) {@supports (x:y) {path {stroke:red}}}"),
        star(before='<style media="(prefers-color-scheme: dark)">path {display:none}</style>'),
        star(":root {--ink: #111; --pen: var(--ink)} g {stroke: none} path {stroke: var(--pen, none)}"),
        star("g {stroke: none}", "stroke: var(--unset, light-dark(var(--no, navy), #fff))"),
        star("g {stroke: none; color: teal}", "STROKE: CurrentColor; stroke: no-such-colour"),
        star("g {stroke: none}", "stroke: oklch(0.3 0.1 250)"),
        star("g {stroke: none}", "stroke: color(display-p3 0.1 0.1 0.1)"),
        star("g {stroke: none}", "stroke: #123 icc-color(x, 0.1)"),
        star(
            "path:not(.a):nth-of-type(1) {display:none} ::nonsense, path {stroke:none}", before=f'<path d="{RINGS}"/>'
        ),
        star("svg {background: #222 url(a.png) no-repeat}", "stroke: white"),
        star(":root {background-color: light-dark(black, white)}", "stroke: white"),
        star(style="stroke: white", before='<rect width="100%" height="100%" rx="9" fill="#024"/>'),
        star(style="stroke: white", before='<circle cx="100" cy="100" r="95" fill="#024" stroke="none"/>'),
        star(style="stroke: white"),
        star(
            style="stroke: white",
            before='<path d="M1 1H199V99H1Z" fill="navy" stroke="none"/><path d="M1 99H199V199H1Z" fill="teal" stroke="none"/>',
        ),
        star(before='<rect width="200" height="200" fill="#000" filter="url(#grain)"/>'),
        star("svg {font-size: clamp(1px, 2vw, 3px); width: min(100%, 600px)}", "transform: translateZ(0)"),
        star(root='viewBox="0 0 200px 200px"'),
        star(root='width="2rem" height="2rem" viewBox="0 0 200 200"'),
        star(root='width="4ex" viewBox="0 0 200 200"'),
        star(root='style="width:100vw;height:auto" viewBox="0 0 200 200"'),
        star(root='width="100%" height="200"', style="transform: translate(3000px, 0)"),
        star(root="", before='<rect width="100%" height="100%" fill="#eee"/>'),
        star(style="transform: rotate(1turn) translate(2%, 1mm); transform-box: fill-box; transform-origin: top right"),
        star(f"path {{d: path('{STAR}')}}").replace(f'd="{STAR}"', ""),
        star(f"@font-face {{src: url(data:font/woff;base64,{'A' * 2**21})}}"),
    ],
    ids=lambda text: text[text.index("<style>") :][7:60],
)
def test_the_css_that_browsers_know_and_resvg_does_not(text):
    ours, plain = (parse_svg(each.encode()).fitted(0).rows() for each in (text, star()))
    np.testing.assert_allclose(ours, plain, atol=1e-4)


@pytest.mark.parametrize(
    "save",
    [gzip.compress, lambda text: text.decode().encode("utf-16"), lambda text: text.replace(b' xmlns="', b' a="')],
)
def test_an_svg_may_be_gzipped_in_utf_16_or_without_its_namespace(save):
    assert np.array_equal(parse_svg(save(star().encode())).rows(), parse_svg(star().encode()).rows())


WAVES = [np.column_stack([np.arange(20, 180, 8), y + 9 * np.sin(np.arange(20))]).round(2) for y in (50, 120)]


@pytest.mark.parametrize(
    ("around", "segment"),
    [
        ("{}", '<path d="M{} {}L{} {}"/>'),
        ("{}", '<polyline points="{},{} {},{}" stroke-linecap="round"/>'),
        ("{}", '<path d="M{0} {1}C{0} {1} {2} {3} {2} {3}"/>'),
        ('<path d="{}"/>', "M{} {}L{} {}"),
        ("{}", '<line x1="{2}" y1="{3}" x2="{0}" y2="{1}" stroke="rgb({0:.0f},0,0)"/>'),
    ],
)
def test_segments_that_lie_end_to_end_are_one_stroke(around, segment):
    body = around.format("".join(segment.format(*a, *b) for wave in WAVES for a, b in pairwise(wave)))
    strokes = parse_svg(svg(body).encode()).strokes
    np.testing.assert_allclose([stroke[[0, -1]] for stroke in strokes], [wave[[0, -1]] for wave in WAVES], atol=1e-3)


def test_our_own_strokes_stay_apart_where_they_meet(tmp_path):
    Sketch(tuple(np.float32(pair) for pair in pairwise(WAVES[0])), (200, 200)).save(tmp_path / "a.svg")
    assert len(parse_svg((tmp_path / "a.svg").read_bytes()).strokes) == 19


@pytest.mark.parametrize(
    ("outline", "lengths"),
    [
        ('<path d="M3 6h18v2H3zm0 5h18v2H3zm0 5h18v2H3z"/>', [16, 16, 16]),
        ('<path d="M12 2a10 10 0 1 0 .01 0zm0 2a8 8 0 1 1-.01 0z"/><circle cx="12" cy="12" r="1.2"/>', [56.5, 0]),
        ('<path d="M19 13h-6v6h-2v-6H5v-2h6V5h2v6h6z"/>', [12, 12]),
    ],
)
def test_an_icons_outlined_strokes_become_their_centre_lines(outline, lengths):
    strokes = parse_svg(f'<svg viewBox="0 0 24 24">{outline}</svg>'.encode()).simplified(0.1, 999).strokes
    np.testing.assert_allclose(list(map(raster.stroke_length, strokes)), lengths, atol=2)


def test_a_stroke_that_is_cut_keeps_its_order_and_direction():
    strokes = parse_svg(
        clipped('<rect x="50" width="100" height="200"/>', body='<path d="M190 20H10V60H100V10"/>').encode()
    )
    for ours, expected in zip(strokes.strokes, ([[150, 20], [50, 20]], [[50, 60], [100, 60], [100, 10]]), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1.5 / 4 + 1e-3)  # a quarter of the pen's width


SCRIBBLE = "M" + " ".join(map(str, np.random.default_rng(0).integers(0, 200, 40_000)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (star(style="clip-path: circle(40%)"), "circle.. is not supported"),
        (svg('<circle r="calc(5px + 9%)"/>'), "calc.. are not supported"),
        (star(":root {--a: var(--a) var(--a)}", "stroke: var(--a)"), "variables"),
        (svg(f"<style>x {'g ' * 12} {{fill:red}}</style>{'<g>' * 60}{HATCH}{'</g>' * 60}"), "matching its CSS"),
        (star("path {fill: none}" * 2**16), "CSS is over"),
        (svg(f'{HATCH}<path d="{SCRIBBLE}" fill="red"/>'), "crosses itself"),
        (clipped('<rect width="9" height="9" clip-path="url(#c)"/>'), "nested over"),
        (svg(f'<path d="{STAR}" fill="red"/>' * 700), "overlap over"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_read_rightly_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_svg(text.encode())
