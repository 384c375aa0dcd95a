# No image is published: build deploy/Dockerfile and push it to your own registry.
image:
  repository: tfcache
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# The default is 3 with a bucket, and 1 without. More than one needs a bucket.
replicas: null
# How many replicas a node drain may take away at once.
maxUnavailable: 1

storage:
  # s3://bucket/prefix, gs://bucket/prefix or azblob://container/prefix. What is
  # published is kept here, or with no bucket on the volume of "persistence".
  url: ""
  # Send archives straight from the bucket, by signed URLs.
  redirect: false

  # Leave all keys out to use the pod's own identity: see serviceAccount.annotations,
  # and on Azure podLabels too.
  # For S3:
  endpoint: ""
  region: ""
  accessKey: ""
  secretKey: ""
  # For Google Cloud, a Secret whose key "key.json" is a service account's key file.
  googleKeySecret: ""
  # For Azure, the storage account's name.
  azureAccount: ""
  # A Secret of environment variables: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or one
  # of AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN and AZURE_STORAGE_CONNECTION_STRING.
  existingSecret: ""

# Each replica's own disk. The volume also holds the downloads under way.
cache:
  maxSize: 20Gi
  volumeSize: 30Gi # without persistence

# A claim for the disk of a single replica, which outlives "helm uninstall". With no
# bucket it has the only copy of what is published, which cache.maxSize does not bound.
persistence:
  # The default is true with no bucket, and false with one.
  enabled: null
  size: 50Gi
  storageClass: ""
  existingClaim: ""

# Fetch from this tfcache server or network mirror, in place of the origins. Its token
# goes in a credentials block of originConfigSecret.
upstream: ""

# With none of these set, the chart makes one random token. Tools that render
# without a cluster, like Argo CD, would make a new one each time: give them one.
auth:
  # Lines of the token file: "TOKEN", or with scopes and a name,
  # "TOKEN publish:corp read:payments # release". Only a scope lets a token publish.
  tokens: []
  # Or a Secret whose key "tokens" is that file.
  existingSecret: ""
  oidc:
    issuer: ""
    audience: ""
    claims: [] # like repository_owner=acme
  # "tofu login", "terraform login" and signing in to the page. At the identity provider,
  # the client's redirect URL is https://HOST/oauth/callback.
  login:
    clientId: ""
    issuer: "" # the default is oidc.issuer
    clientSecret: ""
    # Or a Secret whose key "client-secret" has it.
    existingSecret: ""
    claims: [] # like groups=engineering
    life: "" # the default is 24h
  # Scopes for OIDC tokens and sign-ins, like "publish:corp if groups=platform".
  grants: []
  # Namespaces that only callers with a scope for them may see.
  restrict: []
  allowAnonymous: false

# A Secret whose key "origins.tfrc" is a CLI config with the credentials of private registries.
originConfigSecret: ""

# A kubernetes.io/tls Secret. With none, pods speak plain HTTP, and the ingress
# must end TLS: clients take a mirror only over HTTPS.
tlsSecret: ""

# Any other flags of "tfcache serve", as keys of its config file. Hosts and
# rules take effect with no restart.
settings: {}
#  allow_host: [registry.opentofu.org, registry.example.com]
#  allow_provider: ["hashicorp/*", "tf.example.com/corp/*"]
#  deny_provider: ["hashicorp/aws < 4.0 # no longer patched"]
#  allow_module: ["terraform-aws-modules/*/*", "tf.example.com/corp/*/*"]
#  deny_module: ["terraform-aws-modules/vpc/aws < 5.0"]
#  min_release_age: 7d
#  min_release_age_except: ["tf.example.com/corp/*"]

# More environment variables, like HTTPS_PROXY, in a container's own form.
env: []
volumes: []
volumeMounts: []

# A stopping pod takes requests for delaySeconds, while it leaves the load
# balancer, and then gives its transfers timeoutSeconds.
drain:
  delaySeconds: 10
  timeoutSeconds: 300

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # A cold archive sends nothing until it is verified, so raise the proxy's read time-out.
  # An upload is large and streamed, and the server sets its limits.
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: "600"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"

# eks.amazonaws.com/role-arn, iam.gke.io/gcp-service-account or azure.workload.identity/client-id.
serviceAccount:
  annotations: {}

resources:
  requests:
    cpu: 500m
    memory: 256Mi
  limits:
    memory: 1Gi

podAnnotations: {}
podLabels: {} # like azure.workload.identity/use: "true"
nodeSelector: {}
tolerations: []
affinity: {}
