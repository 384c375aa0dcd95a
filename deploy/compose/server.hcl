# The settings of docker-compose.yml's server, which sees this folder as /etc/tfcache.
# Any flag of "tfcache serve" is a key here. The user 65532 must be able to read the files.

# Callers need no token until one of the next three is set. Remove this line then.
allow_anonymous = true

# To publish, a token needs a scope: echo "$(openssl rand -hex 24) publish:corp # release" > tokens
# token_file = "/etc/tfcache/tokens"
# restrict   = ["payments"]

# oidc_issuer   = "https://id.example.com"
# oidc_audience = "tfcache"
# oidc_claim    = ["groups=engineering"]
# oidc_grant    = ["publish:corp if groups=platform"]

# login_client_id   = "tfcache"
# login_secret_file = "/etc/tfcache/login-secret"

# allow_provider         = ["hashicorp/*"]
# deny_provider          = ["hashicorp/aws < 4.0 # no longer patched"]
# allow_module           = ["terraform-aws-modules/*/*"]
# deny_module            = ["terraform-aws-modules/vpc/aws < 5.0"]
# min_release_age        = "7d"
# min_release_age_except = ["hashicorp/random"]

# These need a restart. Clients cannot reach MinIO, so redirect is for a cloud's bucket.
# redirect = true
# upstream = "https://tf.example.com"
