# Plans the units that a merge request changes, posts the diffs as a comment, and
# applies those very plans when someone starts the apply job. The jobs share
# nothing but the plans folder, which holds secrets.
#
# Add your cloud's login, and a masked variable COMMENT_TOKEN that holds an access
# token with the "api" scope: a job's own token cannot comment.
#
# Providers come from an organisation's server, with no secret. It runs with:
#   --oidc-issuer https://gitlab.example.com
#   --oidc-audience tfcache --oidc-claim 'project_path=acme/*'
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

stages: [plan, comment, apply]

default:
  # Your own image, with tfcache, tofu, git and curl.
  image: registry.example.com/ci/tofu:latest
  id_tokens:
    TF_TOKEN_tfcache_example_com:
      aud: tfcache

variables:
  TFCACHE_SERVER: https://tfcache.example.com
  GIT_DEPTH: "0"

.comment: &comment >-
  test ! -f report.md ||
  curl -fsS -o /dev/null -H "PRIVATE-TOKEN: $COMMENT_TOKEN" --data-urlencode body@report.md
  "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"

.plans: &plans
  paths: [plans, report.md]
  when: always
  access: developer
  expire_in: 3 days

validate:
  stage: plan
  script:
    - tfcache run -- init -backend=false
    - tfcache run -- validate

plan:
  stage: plan
  script:
    - tfcache run --changed-since "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --out-dir plans --report-file report.md --report-diffs -- plan
  artifacts: *plans

comment:
  stage: comment
  needs: [plan]
  when: always
  script:
    - *comment

apply: &apply
  stage: apply
  needs: [validate, plan, comment]
  when: manual
  environment: production
  resource_group: apply
  script:
    - rm -f report.md
    - tfcache run --out-dir plans --replan --report-file report.md --report-diffs -- apply -auto-approve
  after_script:
    - *comment
  artifacts: *plans
  # With this code, tfcache has saved new plans, and the comment shows them.
  allow_failure:
    exit_codes: 3

# Start this after reading those. If it exits 3 as well, run a new pipeline.
apply-new-plans:
  <<: *apply
  needs: [apply]
  allow_failure: true
