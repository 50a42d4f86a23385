# Gates each pull request against the last evaluation of main. Copy it to .github/workflows/.
name: agent
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # which lists Seatrial

      - uses: actions/cache/restore@v4
        with:
          path: baseline.jsonl
          key: seatrial-baseline-${{ github.sha }}
          restore-keys: seatrial-baseline-

      # Trials go on until gate.yaml, which `seatrial init` writes, passes or fails. Push to main once before this.
      - name: Gate
        if: github.event_name == 'pull_request'
        run: |
          seatrial run scenarios --agent mine --baseline baseline.jsonl --profile gate.yaml --until-decided \
            --max-tokens 2000000 --id candidate || test $? -ne 2
          seatrial gate candidate --baseline baseline.jsonl --profile gate.yaml \
            --markdown "$GITHUB_STEP_SUMMARY" --junit gate.xml --html report.html

      - uses: actions/upload-artifact@v4
        if: always() && github.event_name == 'pull_request'
        with:
          name: seatrial
          path: |
            gate.xml
            report.html

      # A baseline may have failed runs. Only bad input, exit code 2, stops the job here.
      - name: Keep the baseline
        if: github.event_name == 'push'
        run: |
          seatrial run scenarios --agent mine --trials 10 --max-tokens 4000000 --id main || test $? -ne 2
          seatrial export main --output baseline.jsonl
      - uses: actions/cache/save@v4
        if: github.event_name == 'push'
        with:
          path: baseline.jsonl
          key: seatrial-baseline-${{ github.sha }}
