def write_tree(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    return root


def link_to(target, link):
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
