{{- define "tfcache.name" -}}
{{- ternary .Release.Name (printf "%s-tfcache" .Release.Name) (contains "tfcache" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tfcache.selector" -}}
app.kubernetes.io/name: tfcache
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tfcache.labels" -}}
{{ include "tfcache.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{- define "tfcache.replicas" -}}
{{- $replicas := ternary (ternary 1 3 (empty .Values.storage.url)) .Values.replicas (kindIs "invalid" .Values.replicas) | int -}}
{{- if and (gt $replicas 1) (not .Values.storage.url) -}}
{{- fail "replicas share a bucket and nothing else: set storage.url, or replicas=1" -}}
{{- end -}}
{{- $replicas -}}
{{- end -}}

{{/* The Secret that holds the token file, or nothing. */}}
{{- define "tfcache.tokenSecret" -}}
{{- with .Values.auth -}}
{{- if .existingSecret -}}
{{- .existingSecret -}}
{{- else if or .tokens (not (or .oidc.issuer .allowAnonymous)) -}}
{{- include "tfcache.name" $ }}-tokens
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The Secret that holds the bucket's keys, or nothing. */}}
{{- define "tfcache.storageSecret" -}}
{{- if .Values.storage.existingSecret -}}
{{- .Values.storage.existingSecret -}}
{{- else if .Values.storage.accessKey -}}
{{- include "tfcache.name" . }}-storage
{{- end -}}
{{- end -}}

{{/* The Secret that holds the server's client secret at the identity provider, or nothing. */}}
{{- define "tfcache.loginSecret" -}}
{{- if .Values.auth.login.existingSecret -}}
{{- .Values.auth.login.existingSecret -}}
{{- else if .Values.auth.login.clientSecret -}}
{{- include "tfcache.name" . }}-login
{{- end -}}
{{- end -}}

{{/* The claim that holds the cache folder, or nothing. */}}
{{- define "tfcache.claim" -}}
{{- with .Values.persistence -}}
{{- if ternary (or .existingClaim (empty $.Values.storage.url)) .enabled (kindIs "invalid" .enabled) -}}
{{- .existingClaim | default (include "tfcache.name" $) -}}
{{- end -}}
{{- end -}}
{{- end -}}
