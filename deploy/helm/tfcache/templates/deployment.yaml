{{- include "tfcache.checks" . }}
{{- $claim := include "tfcache.claim" . }}
{{- $tokens := include "tfcache.tokenSecret" . }}
{{- $secrets := dict "tokens" $tokens "origins" .Values.originConfigSecret "tls" .Values.tlsSecret "login" (include "tfcache.loginSecret" .) "google" .Values.storage.googleKeySecret }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tfcache.name" . }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
spec:
  replicas: {{ include "tfcache.replicas" . }}
  strategy:
    {{- if $claim }}
    # A new pod on another node could not mount the claim while the old one has it.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- end }}
  selector:
    matchLabels: {{- include "tfcache.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tfcache.labels" . | nindent 8 }}
        {{- range $name, $value := .Values.podLabels }}
        {{ $name }}: {{ $value | quote }}
        {{- end }}
      annotations:
        # Files are read again while a pod runs; its environment is not.
        checksum/storage: {{ toJson .Values.storage | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "tfcache.name" . }}
      automountServiceAccountToken: false
      # They would be named TFCACHE_*, like the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 60 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise every start makes all files on a claim writable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tfcache
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=:8443
            - --config=/etc/tfcache/config/server.hcl
            - --cache-dir=/var/cache/tfcache
            - --max-size={{ .Values.cache.maxSize }}
            - --log-format=json
            - --drain-delay={{ .Values.drain.delaySeconds }}s
            - --drain-timeout={{ .Values.drain.timeoutSeconds }}s
            {{- with .Values.storage.url }}
            - {{ printf "--storage=%s" . | quote }}
            {{- end }}
            {{- with .Values.storage.endpoint }}
            - {{ printf "--s3-endpoint=%s" . | quote }}
            {{- end }}
            {{- with .Values.storage.region }}
            - {{ printf "--s3-region=%s" . | quote }}
            {{- end }}
            {{- if .Values.storage.redirect }}
            - --redirect
            {{- end }}
            {{- with .Values.upstream }}
            - {{ printf "--upstream=%s" . | quote }}
            {{- end }}
            {{- if $tokens }}
            - --token-file=/etc/tfcache/tokens/tokens
            {{- end }}
            {{- if .Values.auth.allowAnonymous }}
            - --allow-anonymous
            {{- end }}
            {{- if .Values.originConfigSecret }}
            - --origin-config=/etc/tfcache/origins/origins.tfrc
            {{- end }}
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/tfcache/tls/tls.crt
            - --tls-key=/etc/tfcache/tls/tls.key
            {{- else }}
            - --no-tls
            {{- end }}
          {{- if or .Values.env .Values.storage.googleKeySecret .Values.storage.azureAccount }}
          env:
            {{- if .Values.storage.googleKeySecret }}
            - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /etc/tfcache/google/key.json}
            {{- end }}
            {{- with .Values.storage.azureAccount }}
            - {name: AZURE_STORAGE_ACCOUNT, value: {{ . | quote }}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          {{- with include "tfcache.storageSecret" . }}
          envFrom:
            - secretRef:
                name: {{ . }}
          {{- end }}
          ports:
            - name: {{ lower $scheme }}
              containerPort: 8443
          startupProbe:
            httpGet: {path: /healthz, port: 8443, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: 8443, scheme: {{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: 8443, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Whole folders, never subPath, so that changes reach the running pod.
          volumeMounts:
            - {name: cache, mountPath: /var/cache}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/tfcache/config, readOnly: true}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/tfcache/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cache
          {{- if $claim }}
          persistentVolumeClaim: {claimName: {{ $claim | quote }}}
          {{- else }}
          emptyDir: {sizeLimit: {{ .Values.cache.volumeSize | quote }}}
          {{- end }}
        - name: tmp
          emptyDir: {}
        - name: config
          configMap: {name: {{ include "tfcache.name" . }}}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tfcache.selector" . | nindent 14 }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
