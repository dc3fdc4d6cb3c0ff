agents:
  - name: assistant
    model: sonnet
output:
  on_message_sending: my_hooks:check
