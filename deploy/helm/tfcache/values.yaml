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
  # s3://bucket/prefix. With none, the cache lasts as long as the pod.
  url: ""
  endpoint: ""
  region: ""
  # Leave the keys out to use a role: see serviceAccount.annotations.
  accessKey: ""
  secretKey: ""
  # Or a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  existingSecret: ""

# Each replica's own disk. The volume also holds the downloads under way.
cache:
  maxSize: 20Gi
  volumeSize: 30Gi

# With none of these set, the chart makes one random token. Tools that render
# without a cluster, like Argo CD, would make a new one each time: give them one.
auth:
  # Lines of the token file: "TOKEN" or "TOKEN # name".
  tokens: []
  # Or a Secret whose key "tokens" is that file.
  existingSecret: ""
  oidc:
    issuer: ""
    audience: ""
    claims: [] # like repository_owner=acme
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
#  deny_provider: ["hashicorp/aws < 4.0"]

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
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: "600"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"

serviceAccount:
  annotations: {}

resources:
  requests:
    cpu: 500m
    memory: 256Mi
  limits:
    memory: 1Gi

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
