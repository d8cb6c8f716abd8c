# Label an issue "tenuto", and get a draft pull request. Save this in .github/workflows/.
# The first job runs the agent and can only read. The second can push, and runs nothing that the agent wrote.
name: Tenuto

on:
  issues:
    types: [labeled]

permissions: {}

jobs:
  work:
    if: github.event.label.name == 'tenuto'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - id: tenuto
        uses: OWNER/tenuto@main # The repository that you install Tenuto from, best pinned to a commit.
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          task: |
            Resolve this issue.

            ${{ github.event.issue.title }}

            ${{ github.event.issue.body }}
          setup: python3 -m venv .venv && .venv/bin/pip install --quiet --editable . pytest
          check: .venv/bin/python -m pytest -q
          protect: |
            tests
            .github
          review: true
          attempts: 2
          max-cost: 5
      - name: Pack the work
        env:
          BRANCH: ${{ steps.tenuto.outputs.branch }}
          SUMMARY: ${{ steps.tenuto.outputs.summary-file }}
        run: |
          mkdir "$RUNNER_TEMP/work"
          git branch work "$BRANCH"
          git bundle create "$RUNNER_TEMP/work/work.bundle" HEAD..work
          cp "$SUMMARY" "$RUNNER_TEMP/work/summary.md"
      - uses: actions/upload-artifact@v6
        with:
          name: work
          path: ${{ runner.temp }}/work

  pull-request:
    needs: work
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          name: work
          path: ${{ runner.temp }}/work
      - name: Open a draft pull request
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.issue.number }}
          TITLE: ${{ github.event.issue.title }}
        run: |
          branch="tenuto/issue-$NUMBER-$GITHUB_RUN_ID"
          git fetch "$RUNNER_TEMP/work/work.bundle" "work:$branch"
          git push origin "$branch"
          printf '\n\nCloses #%s\n' "$NUMBER" >> "$RUNNER_TEMP/work/summary.md"
          gh pr create --draft --head "$branch" --title="$TITLE" --body-file "$RUNNER_TEMP/work/summary.md"
