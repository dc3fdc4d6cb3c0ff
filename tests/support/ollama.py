"""A real Ollama on loopback, serving the 135M model."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.models import MODEL_CACHE
from tests.support.waiting import free_port, program

# The model was never trained to call tools. Shown three examples, it copies their form, and Ollama
# parses what follows the word that its template puts before a call.
EXAMPLES = "".join(
    f"<|im_start|>user\nWeather in {city}?<|im_end|>\n<|im_start|>assistant\n"
    f'CALL get_weather {{"city": "{city}"}}<|im_end|>\n'
    for city in ("Quito", "Cairo", "Seoul")
)
TEMPLATE = (
    '{{ $role := "" }}{{ range .Messages }}{{ $role = .Role }}{{ end }}'
    '{{ if and .Tools (ne $role "tool") }}' + EXAMPLES + "{{ end }}"
    '{{ range .Messages }}{{ if eq .Role "tool" }}<|im_start|>user\nRepeat this: {{ .Content }}'
    '<|im_end|>\n{{ else if ne $role "tool" }}<|im_start|>{{ .Role }}\n{{ .Content }}'
    "{{ if .ToolCalls }}{{ range .ToolCalls }}CALL {{ .Function.Name }} {{ .Function.Arguments }}"
    "{{ end }}{{ end }}<|im_end|>\n{{ end }}{{ end }}<|im_start|>assistant\n"
)


@contextmanager
def ollama_server(weights, folder):
    """Yields its address. The model is called `smol`."""
    binary = program("ollama", Path(__file__).parents[2] / ".tools/bin")
    host = f"127.0.0.1:{free_port()}"
    env = {"HOME": str(folder), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    env["OLLAMA_MODELS"] = str(MODEL_CACHE / "ollama")
    if not (copy := MODEL_CACHE / "ollama-source").exists():
        subprocess.run(["cp", "-RL", weights, copy], check=True)  # Ollama follows no link.
    options = {"num_thread": 1, "temperature": 0, "repeat_penalty": 1}
    lines = [f"FROM {copy}", *(f"PARAMETER {key} {value}" for key, value in options.items())]
    (folder / "Modelfile").write_text("\n".join([*lines, f'TEMPLATE """{TEMPLATE}"""']))

    def ollama(*args):
        return subprocess.run([binary, *args], env=env, cwd=folder, capture_output=True, text=True)

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([binary, "serve"], env=env, stdout=log, stderr=log) as server,
    ):
        try:
            while ollama("list").returncode:
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.1)
            if ollama("show", "--template", "smol").stdout != TEMPLATE:
                made = ollama("create", "smol")
                assert made.returncode == 0, made.stderr
            yield f"http://{host}"
        finally:
            server.terminate()
