# A job that checks every unit through an organisation's server, with no secret.
# The server runs with:
#   --oidc-issuer https://gitlab.example.com
#   --oidc-audience tfcache --oidc-claim namespace_path=acme
validate:
  # Your own image, with tfcache and tofu.
  image: registry.example.com/ci/tofu:latest
  id_tokens:
    TF_TOKEN_tfcache_example_com:
      aud: tfcache
  variables:
    TFCACHE_SERVER: https://tfcache.example.com
  script:
    - tfcache run -- init -backend=false
    - tfcache run -- validate
