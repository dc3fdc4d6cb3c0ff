agents:
  - name: assistant
    model: sonnet  # or claude-code: the tool serves both
    model_config:
      tools: [disk_tools:free_space]
      allowed_tools: [free_space]
