apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tfcache.name" . }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
