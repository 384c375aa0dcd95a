# Any flag of "tfcache serve" is a key here.
listen     = ":443"
tls_cert   = "/etc/tfcache/tls.crt"
tls_key    = "/etc/tfcache/tls.key"
token_file = "/etc/tfcache/tokens" # with lines like: TOKEN publish:corp # release
max_size   = "50GB"

# Or gs://bucket/prefix, or azblob://container/prefix. Credentials go in /etc/tfcache/environment.
# storage  = "s3://acme-tfcache/cache"
# redirect = true
# upstream = "https://tf.example.com"

# restrict          = ["payments"]
# login_issuer      = "https://id.example.com"
# login_client_id   = "tfcache"
# login_secret_file = "/etc/tfcache/login-secret"
# login_claim       = ["groups=engineering"]
# oidc_grant        = ["publish:corp if groups=platform"]

# deny_provider          = ["hashicorp/aws < 4.0 # no longer patched"]
# deny_module            = ["terraform-aws-modules/vpc/aws < 5.0"]
# min_release_age        = "7d"
# min_release_age_except = ["hashicorp/random"]
