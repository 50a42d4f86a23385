"""A small real model, served by Ollama on this machine. As a program, it imports the model's weights."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HOME = Path(__file__).parents[2] / "build" / "live"
NAME = "smollm2"
# The weights come without a template that Ollama can read. This one asks for calls in the form that the model knows.
SETTINGS = '''
PARAMETER num_ctx 2048
PARAMETER num_thread 1
PARAMETER stop <|im_end|>
TEMPLATE """<|im_start|>system
{{ .System }}
You have access to the following tools:
<tools>{{ range .Tools }}{{ .Function }}
{{ end }}</tools>
To call a tool, write <tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call><|im_end|>
{{ range .Messages }}
{{- if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
<tool_response>{{ .Content }}</tool_response><|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}
{{- if .ToolCalls }}<tool_call>[
{{- range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end -}}
]</tool_call>{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""
'''


def ollama():
    program = shutil.which("ollama", path=HOME / "ollama" / "bin")
    assert program, "Ollama is not in build/live. `make test-live` installs it."
    return program


@contextmanager
def serving():
    """Yields the server's address. It keeps to build/live, and leaves the user's own Ollama alone."""
    env = os.environ | {
        "HOME": str(HOME),
        "OLLAMA_MODELS": str(HOME / "models"),
        "OLLAMA_HOST": "127.0.0.1:0",
        "OLLAMA_NO_CLOUD": "1",
    }
    log = HOME / "ollama.log"
    with log.open("w") as output:
        server = subprocess.Popen(["nice", ollama(), "serve"], env=env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while not (listening := re.search(r"Listening on (127\.0\.0\.1:\d+)", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, f"Ollama did not start:\n{log.read_text()}"
            time.sleep(0.1)
        yield f"http://{listening[1]}"
    finally:
        server.terminate()
        server.wait()


def import_weights(weights):
    with serving() as address, tempfile.TemporaryDirectory() as folder:
        modelfile = Path(folder, "Modelfile")
        modelfile.write_text(f"FROM {weights.resolve()}{SETTINGS}")
        command = [ollama(), "create", NAME, "--quantize", "q8_0", "--file", modelfile]
        subprocess.run(command, env=os.environ | {"HOME": str(HOME), "OLLAMA_HOST": address}, check=True)


if __name__ == "__main__":
    import_weights(Path(sys.argv[1]))
