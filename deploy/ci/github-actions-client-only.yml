# A job that uses an organisation's server, with no secret and nothing to install
# but the client. The server runs with:
#   --oidc-issuer https://token.actions.githubusercontent.com
#   --oidc-audience tfcache --oidc-claim repository_owner=acme
name: validate
on: pull_request

permissions:
  contents: read
  id-token: write

jobs:
  validate:
    runs-on: ubuntu-latest
    env:
      TFCACHE_SERVER: https://tfcache.example.com
    steps:
      - uses: actions/checkout@v4
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_wrapper: false

      # The token lasts minutes, so it is fetched just before it is needed.
      - name: Point the client at tfcache
        run: |
          token=$(curl -fsS -H "Authorization: Bearer $ACTIONS_ID_TOKEN_REQUEST_TOKEN" \
            "$ACTIONS_ID_TOKEN_REQUEST_URL&audience=tfcache" | jq -r .value)
          echo "::add-mask::$token"
          umask 077
          cat > "$RUNNER_TEMP/tfcache.tfrc" <<END
          credentials "${TFCACHE_SERVER#https://}" {
            token = "$token"
          }
          provider_installation {
            network_mirror {
              url     = "$TFCACHE_SERVER/v1/mirror/"
              include = ["registry.opentofu.org/*/*"]
            }
            direct {
              exclude = ["registry.opentofu.org/*/*"]
            }
          }
          END
          echo "TF_CLI_CONFIG_FILE=$RUNNER_TEMP/tfcache.tfrc" >> "$GITHUB_ENV"

      - run: tofu init -backend=false
      - run: tofu validate
