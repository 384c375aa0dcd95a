{{- $settings := deepCopy .Values.settings }}
{{- with .Values.auth.oidc }}
{{- if .issuer }}
{{- $settings = merge (dict "oidc_issuer" .issuer "oidc_audience" .audience "oidc_claim" .claims) $settings }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tfcache.name" . }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
data:
  server.hcl: |
    # From the chart's values.
    {{- range $key, $value := $settings }}
    {{ $key }} = {{ toRawJson $value | replace "${" "$${" | replace "%{" "%%{" }}
    {{- end }}
