# Claude Code in a Matrix room. Put this folder's files in your repository, and the token in .env.
agents:
  - name: dev-bot
    model: claude-code
    model_config:
      working_dir: "{{worktree}}"  # a branch and a folder for each conversation
      system_prompt_file: prompts/dev-bot-system.md
      allowed_tools: [read_file, write_file, send_file, git]
      ask_tools: [bash, "git(push *)"]
      timeout: 30m
channels:
  - type: matrix
    homeserver: https://matrix.example.org
    user_id: "@dev-bot:example.org"
    token_env: MATRIX_TOKEN
    allow_from: ["@me:example.org"]
