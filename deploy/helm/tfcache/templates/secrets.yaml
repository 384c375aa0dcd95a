{{- $tokens := include "tfcache.tokenSecret" . }}
{{- if and $tokens (not .Values.auth.existingSecret) }}
{{- $kept := dig "data" "tokens" "" (lookup "v1" "Secret" .Release.Namespace $tokens) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $tokens }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
data:
  tokens: {{ join "\n" .Values.auth.tokens | b64enc | default $kept | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
{{- if and .Values.storage.accessKey (not .Values.storage.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tfcache.storageSecret" . }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
data:
  AWS_ACCESS_KEY_ID: {{ toString .Values.storage.accessKey | b64enc | quote }}
  AWS_SECRET_ACCESS_KEY: {{ required "storage.accessKey needs storage.secretKey" .Values.storage.secretKey | toString | b64enc | quote }}
{{- end }}
{{- if and .Values.auth.login.clientSecret (not .Values.auth.login.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tfcache.loginSecret" . }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
data:
  client-secret: {{ toString .Values.auth.login.clientSecret | b64enc | quote }}
{{- end }}
