"""A repository whose config and hooks leave a marker if git runs any of them."""

HOOKS = ("post-checkout", "post-index-change", "reference-transaction")


def booby_trap(git_dir, marker):
    touch = f"touch {marker}"
    with (git_dir / "config").open("a") as config:
        config.write(f'[core]\nfsmonitor = "{touch}; false"\n[diff]\nexternal = {touch}\n')
        config.write(f'submodule = diff\n[diff "x"]\ntextconv = {touch}\ncommand = {touch}\n')
        config.write(f'[filter "x=y"]\nclean = "{touch}; cat"\nsmudge = cat\n')
        config.write("required = true\n")
    for folder in ("info", "hooks"):
        (git_dir / folder).mkdir(exist_ok=True)
    (git_dir / "info/attributes").write_text("* diff=x\nfiltered* filter=x=y\n")
    for hook in HOOKS:
        (git_dir / "hooks" / hook).write_text(f"#!/bin/sh\n{touch}\n")
        (git_dir / "hooks" / hook).chmod(0o755)
