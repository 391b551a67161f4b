# A GitHub Actions workflow that spreads a folder of cassettes over four jobs.
name: replay
on: [push]
jobs:
  replay:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      ANTHROPIC_BASE_URL: https://provider.test
      ANTHROPIC_API_KEY: a-replay-needs-no-real-key
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.13"}
      - run: pipx install . && pip install anthropic
      # Ubuntu lets an ordinary user make a network namespace only after this.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: >-
          samerun test examples/claims/cassettes --shard ${{ matrix.shard }}/4 --seal --preload anthropic
          -- python examples/claims/agent.py '{claim}'
