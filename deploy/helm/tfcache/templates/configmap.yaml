{{- $settings := deepCopy .Values.settings }}
{{- with .Values.auth.oidc }}
{{- if .issuer }}
{{- $settings = merge (dict "oidc_issuer" .issuer "oidc_audience" .audience "oidc_claim" .claims) $settings }}
{{- end }}
{{- end }}
{{- $login := .Values.auth.login }}
{{- $secretFile := ternary "" "/etc/tfcache/login/client-secret" (empty (include "tfcache.loginSecret" .)) }}
{{- range $key, $value := dict "restrict" .Values.auth.restrict "oidc_grant" .Values.auth.grants "login_client_id" (toString $login.clientId) "login_issuer" $login.issuer "login_secret_file" $secretFile "login_claim" $login.claims "login_life" $login.life }}
{{- if $value }}
{{- $settings = set $settings $key $value }}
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
