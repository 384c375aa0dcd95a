# Any flag of "tfcache serve" is a key here.
listen     = ":443"
tls_cert   = "/etc/tfcache/tls.crt"
tls_key    = "/etc/tfcache/tls.key"
token_file = "/etc/tfcache/tokens"
max_size   = "50GB"

# storage       = "s3://acme-tfcache/cache"
# deny_provider = ["hashicorp/aws < 4.0"]
