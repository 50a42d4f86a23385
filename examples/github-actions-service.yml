# Evaluates, gates and rolls out through a shared service. Copy it to .github/workflows/, and release/release.yaml
# to your project. It needs the service's address and a `pipeline` token, and your agent's own key.
name: release
on:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # which lists Seatrial

      # Deploy the candidate here, with no traffic. The service goes on with its release after this job has ended.
      - name: Release
        env:
          SEATRIAL_SERVER: ${{ vars.SEATRIAL_SERVER }}
          SEATRIAL_TOKEN: ${{ secrets.SEATRIAL_TOKEN }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: seatrial release release.yaml --candidate "$GITHUB_SHA" --detach --markdown "$GITHUB_STEP_SUMMARY"
