# Shiftwork's settings. All are optional, and these are the defaults.
#
# model: {provider: anthropic, name: claude-sonnet-5-6}
# limits: {cost_usd: 5, steps: 500, minutes: 120, command_seconds: 300}
# setup: null      # a command to run before the model starts, such as: npm ci
# verify: null     # a command that must pass, such as: npm test
# protected: []    # paths that no job may change, such as: [Makefile, tests/]
