"""How a scripted model presents a plan, in the words of a model API or of Claude Code."""

import re

from tests.support.script import Call


def will_present(model, name, plan):
    """Claude Code first writes it to the file that the CLI has named."""
    if name != "claude-code":
        model.will(Call("present_plan", {"plan": plan}))
        return

    def write_plan(seen):
        file = re.findall(r"/[\w./-]+/plans/[\w-]+\.md", seen.history)[-1]
        return [Call("Write", {"file_path": file, "content": plan})]

    model.script.append(write_plan)
    model.will(Call("ExitPlanMode", {}))
