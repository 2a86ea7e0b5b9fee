# Copy this to .github/workflows/, and nightly.sh to the top of your project.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this build the baseline, even if it loses coverage or tuning, spills or grows
        type: boolean
        default: false

permissions:
  contents: read

concurrency: nightly

env:
  RELEASE: 1.2.0
  GPU_TARGETS: gfx90a;gfx942;gfx1100

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Your requirements.txt pins kbake with its `toolchain` extra. A new compiler rebuilds every kernel.
      - run: pip install -r requirements.txt

      # A cache entry cannot be replaced, so each run saves its own and restores the newest.
      - name: Restore the store and the last good night
        uses: actions/cache/restore@v4
        with:
          path: .nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-

      - name: Build, compare and report
        run: ./nightly.sh "$RELEASE" .nightly nightly
        env:
          NIGHTLY_ACCEPT: ${{ inputs.accept }}

      - name: Save them, with whatever a failed night compiled
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: .nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}

      # upload-artifact refuses a name with a colon, which an archive for gfx90a:xnack- has.
      - name: Bundle the results
        if: ${{ !cancelled() }}
        run: tar -cf nightly.tar nightly
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: nightly
          path: |
            nightly.tar
            nightly/report.html
