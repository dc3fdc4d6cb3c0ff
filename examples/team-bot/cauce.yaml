# A quick model answers the team in Slack, and hands repository work to Claude Code.
agents:
  - name: front-desk
    model: anthropic/claude-haiku-4-5
    model_config:
      system_prompt: Answer briefly. Hand anything that needs the code to dev-bot.
      delegates: [dev-bot]
      budget: {per_turn_usd: 2, per_day_usd: 25}
  - name: dev-bot
    description: It reads, changes and tests the repository.
    model: claude-code
    model_config:
      api_key_env: ANTHROPIC_API_KEY  # a bot that serves other people uses a key, not a login
      working_dir: "{{worktree}}"
channels:
  - type: slack
    agent: front-desk
    token_env: SLACK_BOT_TOKEN
    app_token_env: SLACK_APP_TOKEN
    allow_from: [U000000001, U000000002]
    approvers: [U000000001]
