# Plans the units that a pull request changes, posts the diffs as a comment, and
# applies those very plans once the "production" environment's reviewers agree.
# Give that environment required reviewers, or every pull request is applied.
#
# The jobs share nothing but the plans folder. It holds secrets, and whoever can
# read the repository can download an artifact, so use this in a private one.
# Add your cloud's login to the plan and apply jobs. To share downloads between
# jobs, set TFCACHE_STORAGE or TFCACHE_SERVER.
name: infrastructure
on: pull_request

permissions:
  contents: read

env:
  COMMENTS_URL: ${{ github.event.pull_request.comments_url }}

jobs:
  plan:
    runs-on: ubuntu-latest
    # Your own image, with tfcache, tofu, git, curl and jq.
    container: registry.example.com/ci/tofu:latest
    outputs:
      has_changes: ${{ steps.plan.outputs.has_changes }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - id: plan
        run: |
          git config --global --add safe.directory "$PWD"
          tfcache run --changed-since "origin/$GITHUB_BASE_REF" --out-dir plans \
            --report-file plan.md --report-diffs -- plan
      - uses: actions/upload-artifact@v4
        with:
          name: plans
          path: plans
          retention-days: 3
          overwrite: true
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: plan.md
          overwrite: true

  # A job of its own, so that a plan which nobody has reviewed gets no token that can write.
  comment:
    needs: plan
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: report
      - env:
          TOKEN: ${{ github.token }}
        run: jq -Rs '{body:.}' plan.md | curl -fsS -o /dev/null -H "Authorization:Bearer $TOKEN" -d @- "$COMMENTS_URL"

  # If tfcache exits 3, it has saved new plans, and its comment shows them.
  # Read that, and run this job again: it asks for approval, and applies them.
  apply:
    needs: [plan, comment]
    if: needs.plan.outputs.has_changes == 'true'
    runs-on: ubuntu-latest
    container: registry.example.com/ci/tofu:latest
    environment: production
    concurrency: apply
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: plans
          path: plans
      - run: |
          git config --global --add safe.directory "$PWD"
          tfcache run --out-dir plans --replan \
            --report-file apply.md --report-diffs -- apply -auto-approve
      # The folder now also says what has been applied.
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: plans
          path: plans
          retention-days: 3
          overwrite: true
      - if: ${{ !cancelled() && hashFiles('apply.md') != '' }}
        env:
          TOKEN: ${{ github.token }}
        run: jq -Rs '{body:.}' apply.md | curl -fsS -o /dev/null -H "Authorization:Bearer $TOKEN" -d @- "$COMMENTS_URL"
