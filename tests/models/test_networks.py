import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.base import clone

import neurodecode as nd
from neurodecode.models import ImageEmbedder, TextEmbedder

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

GREY = np.kron([[0, 80, 160], [240, 255, 40]], np.ones((8, 8))).astype(np.uint8)
SEEN = np.repeat(GREY[..., None], 3, axis=2)


@pytest.fixture
def pixels():
    """An embedder whose vector is the decoded picture itself."""
    return ImageEmbedder(torch.nn.Flatten(), preprocess=np.array)


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(SEEN)).save(path, exif=exif, quality=100)


WRITERS = {
    "grey.png": Image.fromarray(GREY).save,
    "palette.gif": Image.fromarray(SEEN).quantize().save,
    "cmyk.JPG": lambda path: Image.fromarray(SEEN).convert("CMYK").save(path, quality=100),
    "deep.png": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "deep.tiff": Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")).save,
    "float.tiff": Image.fromarray(GREY.astype(np.float32) / 255).save,
    "clear.png": Image.fromarray(np.dstack([SEEN * 0, 255 - GREY])).save,
    "rotated.jpeg": rotated,
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_picture_that_a_person_sees(tmp_path, pixels, name):
    WRITERS[name](tmp_path / name)
    assert_allclose(pixels.embed(tmp_path).iloc[0], SEEN.ravel(), atol=2)


def test_folders(tmp_path, pixels):
    (tmp_path / "null").mkdir()
    for name, level in ("null/a.png", 10), ("null/b.PNG", 30), ("dog.png", 70):
        Image.new("L", (2, 2), level).save(tmp_path / name)
    for stray in ".DS_Store", "null/._a.png", "null/Thumbs.db", "notes.txt":
        (tmp_path / stray).write_text("stray")
    assert pixels.set_params(batch_size=2).embed(tmp_path)[0].to_dict() == {"dog": 70, "null": 20}
    (tmp_path / "null" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(OSError, match=r"cut\.jpg"):
        pixels.embed(tmp_path)
    (tmp_path / "cat").mkdir()
    with pytest.raises(ValueError, match="no pictures of 'cat'"):
        pixels.embed(tmp_path)


def test_layers_of_a_module():
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Conv2d(3, 4, 224), nn.ReLU(inplace=True), nn.Flatten(), nn.Dropout(), nn.Softmax(1)
    network = nn.Sequential(*layers)
    before, after = (
        clone(ImageEmbedder(network, layer=k)).fit_transform([SEEN, GREY]) for k in "03"
    )
    assert before.min() < 0
    assert_allclose(after, before.clip(0))
    assert_allclose(before[0], before[1], atol=1e-6)
    with pytest.raises(ValueError, match="softmax"):
        ImageEmbedder(network).transform([SEEN])
    with pytest.raises(ValueError, match="'0', '1'"):
        ImageEmbedder(network, layer="fc").transform([SEEN])
    assert network.training


def test_an_untrained_head_is_refused():
    with pytest.raises(ValueError, match=r"no logits.*pooler_output"):
        ImageEmbedder("facebook/dinov2-small").transform([SEEN])
    vector = ImageEmbedder("facebook/dinov2-small", layer="pooler_output").transform([SEEN])
    assert vector.shape == (1, 384)


def test_a_local_folder_and_its_pickled_weights(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=3)
    network = transformers.ResNetForImageClassification(config).eval()
    network.save_pretrained(tmp_path)
    processor = transformers.AutoImageProcessor.from_pretrained("microsoft/resnet-50")
    processor.save_pretrained(tmp_path)
    truth = network(**processor(Image.fromarray(SEEN), return_tensors="pt")).logits.detach()
    assert_allclose(ImageEmbedder(tmp_path).transform([SEEN]), truth, atol=1e-5)
    (tmp_path / "model.safetensors").unlink()
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(OSError, match="allow_pickle=True"):
        ImageEmbedder(tmp_path).transform([SEEN])
    assert_allclose(ImageEmbedder(tmp_path, allow_pickle=True).transform([SEEN]), truth, atol=1e-5)


def test_images92(data_dir, expected):
    folder, figures = data_dir / "images92", expected["images92"]
    supplement = folder / "Kriegeskorte_Neuron2008_supplementalData.mat"
    stimuli = scipy.io.loadmat(supplement, simplify_cells=True)["stimuli_92objs"]
    pictures = {k: stimulus["image"] for k, stimulus in enumerate(stimuli)}
    model = ImageEmbedder("microsoft/resnet-50", layer="logits").embed(pictures)
    keys = [f"hIT | {who} | Session: {k}" for who in ("BE", "KO", "SN", "TI") for k in (1, 2)]
    options = {"labels": range(92), "kind": "distance", "metric": "correlation"}
    brains = [
        nd.io.read_similarity(folder / "92_brainRDMs.mat", key=key, **options) for key in keys
    ]
    result = nd.rsa.decode_pairs(nd.rsa.group_similarity(brains), model)
    assert result.n_pairs == figures["n_pairs"]
    assert result.n_correct == pytest.approx(figures["group_resnet50_logits_about"], rel=0.01)


def test_text_equals_masked_mean_pooling():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    words = ["police station", "dog", "argumentatively", "null", "dog"]
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        words, padding=True, return_tensors="pt"
    )
    states = transformers.AutoModel.from_pretrained(name)(**batch).last_hidden_state.detach()
    weights = batch["attention_mask"][..., None]
    truth = (states * weights).sum(1) / weights.sum(1)
    assert_allclose(clone(TextEmbedder(name)).fit_transform(words), truth, atol=1e-5)
    first = TextEmbedder(name, pooling="first", batch_size=1).embed(words)
    assert list(first.index) == words[:4]
    assert_allclose(first, states[:4, 0], atol=1e-5)
    with pytest.raises(ValueError, match="knows no part of"):
        TextEmbedder(name).embed(["\N{DOG}"])
