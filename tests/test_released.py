"""A backend that a third party wrote for an earlier release still plugs in."""

from pathlib import Path

import vlmcap


def test_a_third_partys_backend(pictures, monkeypatch):
    Path("plugin-1.dist-info").mkdir()
    Path("plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    Path("plugin-1.dist-info/entry_points.txt").write_text("[vlmcap.backends]\necho = echo_plugin:Echo\n")
    Path("echo_plugin.py").write_text(
        "from vlmcap.inference.backend import Answer, Backend\n"
        "class Echo(Backend):\n"
        "    def answer(self, questions):\n"
        "        return [Answer(f'{self.name} {self.options.max_tokens}', 'ok', None, 7, 2) for _ in questions]\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    record = vlmcap.caption(pictures(1), "echo:hello,max_tokens=5").iloc[0]
    assert record[["text", "input_tokens", "output_tokens"]].tolist() == ["hello 5", 7, 2]
