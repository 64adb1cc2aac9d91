import hashlib
import io

from PIL import Image

from iopath_bench.data.formats.images import make_jpeg


def write_images(folder, count):
    for index in range(count):
        path = folder / f"class{index % 3}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(make_jpeg(index))
    return folder


def write_untidy_folder(folder):
    """What real folders hold: 11 good images, 2 that cannot be decoded, and 5 other entries."""
    write_images(folder, 4)
    picture = Image.open(io.BytesIO(make_jpeg(0)))
    picture.save(folder / "class0/upper.JPEG", "JPEG")
    picture.save(folder / "class0/real.png")
    picture.save(folder / "class0/png-inside.jpg", "PNG")
    picture.convert("L").save(folder / "class1/grey.jpg")
    picture.convert("CMYK").save(folder / "class1/cmyk.jpg")
    (folder / "class1/caf\udce9.jpg").write_bytes(make_jpeg(1))
    (folder / "class2/link.jpg").symlink_to(folder / "class0/0.jpg")

    (folder / "class2/truncated.jpg").write_bytes(make_jpeg(2)[:9000])
    (folder / "class2/empty.jpg").touch()

    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (folder / "class0/._0.jpg").write_bytes(b"\0\5\26\7")
    (folder / "labels.csv").write_text("name,label\n")
    (folder / "class2/dangling.jpg").symlink_to(folder / "gone.jpg")
    (folder / "class2/itself.jpg").symlink_to(folder / "class2/itself.jpg")
    (folder / "class2/loop").symlink_to(folder)
    return folder


def snapshot(folder):
    """Every entry under the folder, with each file's time and content."""
    return {
        path: (path.stat().st_mtime_ns, hashlib.sha256(path.read_bytes()).digest())
        if path.is_file()
        else None
        for path in folder.rglob("*")
    }
