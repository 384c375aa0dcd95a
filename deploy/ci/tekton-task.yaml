# A Task with tfcache as a sidecar. Its runs share a bucket, and need no server.
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: tofu-validate
spec:
  params:
    - name: tfcache-image
      description: Your build of deploy/Dockerfile.
    - name: storage
      description: The bucket, as s3://bucket/prefix.
  workspaces:
    - name: source
  volumes:
    - name: shared
      emptyDir: {}
  stepTemplate:
    volumeMounts:
      - {name: shared, mountPath: /shared}
  sidecars:
    - name: tfcache
      image: $(params.tfcache-image)
      command: [tfcache]
      args:
        - serve
        - --listen=127.0.0.1:8443
        - --storage=$(params.storage)
        - --export-cert=/shared/tfcache.pem
        - --ready-file=/shared/ready
        - --until-file=/shared/done
      envFrom:
        # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, unless the pod has a role.
        - secretRef: {name: tfcache-storage, optional: true}
      volumeMounts:
        - {name: shared, mountPath: /shared}
  steps:
    - name: configure
      image: $(params.tfcache-image)
      script: |
        #!/bin/sh
        set -eu
        tfcache wait --timeout 2m /shared/ready
        tfcache config --server "$(cat /shared/ready)" > /shared/tfcache.tfrc
    - name: validate
      image: ghcr.io/opentofu/opentofu:1.9.1
      workingDir: $(workspaces.source.path)
      env:
        - {name: TF_CLI_CONFIG_FILE, value: /shared/tfcache.tfrc}
      script: |
        #!/bin/sh
        set -eu
        trap 'touch /shared/done' EXIT
        cat "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" /shared/tfcache.pem > /shared/roots.pem
        SSL_CERT_FILE=/shared/roots.pem tofu init -backend=false
        tofu validate
