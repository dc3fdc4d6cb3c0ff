# The tutorial's agent, with scripted_model.py in place of a model and a web page in place of Telegram.
agents:
  - name: shop
    model: openai/scripted
    model_config:
      base_url: http://127.0.0.1:8764/v1
      working_dir: "{{worktree}}"
      worktree: {repo: ~/shop}
      sandbox: true
      check: make test
channels:
  - type: web
    on_busy: steer
