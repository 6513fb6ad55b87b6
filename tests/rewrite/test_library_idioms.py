"""What torchvision and timm do and scripts seldom do, each in a small program of our own."""

import operator
import sys
import types


def test_a_star_import_leaves_a_files_own_ops_alone(port_tree, monkeypatch):
    files = {
        "shapes.py": "import torch\n\nblank = torch.zeros(2)\n",
        "plain.py": "import math\nfrom shapes import *\n",
        "use.py": "import operator as ops\nfrom shapes import *\n",
    }
    port = port_tree(files)
    assert port["plain.py"].text == files["plain.py"]
    shapes = types.ModuleType("shapes")
    exec(port["shapes.py"].text, vars(shapes))
    monkeypatch.setitem(sys.modules, "shapes", shapes)
    names = {}
    exec(port["use.py"].text, names)
    assert shapes.ops is not operator
    assert names["ops"] is operator and names["blank"] is shapes.blank


def test_a_function_that_counts_axes_from_the_end_convolves_one_picture(behaves):
    behaves("""
def blurred(image):
    channels = image.shape[-3]
    return F.conv2d(image, torch.ones(channels, 1, 2, 2), groups=channels)

result = blurred(f32(3, 4, 5)), blurred(f32(2, 3, 4, 5))
""")


def test_other_functions_keep_the_stock_convolution(ported):
    assert "ops.conv2d" in ported("def blurred(x, w):\n    return F.conv2d(x, w) / x.shape[-1]")


def test_copies_keep_their_class_only_where_torchvisions_subclasses_are_in_sight(ported):
    code = "boxes = torch.zeros(2, 4)\ncopies = boxes.clone(), boxes.detach()\n"
    assert "keeping_class" not in ported(code)
    assert ported(code + "kind = 'tv_tensors'").count("keeping_class") == 2


def test_cutmix_crops_a_batch_of_unknown_origin_at_numpy_numbers(behaves):
    behaves("""
def mix(batch):
    top, bottom = np.clip(-1, 0, 4), np.clip(3, 0, 4)
    other = batch.clone()
    return other[1][:, top:bottom], batch.flip(0)[:, :, top:bottom]

result = globals().get("absent", mix)(f32(2, 3, 4, 4))
""")


def test_erfinv_without_a_gradient_is_exact_near_one(behaves):
    behaves("with torch.no_grad():\n    result = torch.tensor([-0.999999, 0.5, 0.99]).erfinv_()", gradients=False)


def test_a_generated_helper_takes_a_device_among_its_keywords(behaves):
    behaves("options = dict(device=None, dtype=torch.float64)\nresult = torch.eye(2, **options)", gradients=False)
