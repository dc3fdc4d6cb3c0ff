"""The sandbox: a launcher that confines an agent's programs with bubblewrap.

- What a program sees is put together in `walls`, from `toolchains` and `guards`.
- `launcher` starts it through `starter`, which hands cauce the sandbox's listening sockets.
- Its only way out is `proxy`, which asks the `gate`, which asks the room over the turn's `link`.
- `limits` watches what it uses.
"""
