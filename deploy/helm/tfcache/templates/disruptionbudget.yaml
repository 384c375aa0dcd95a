{{- if gt (include "tfcache.replicas" . | int) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tfcache.name" . }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  selector:
    matchLabels: {{- include "tfcache.selector" . | nindent 6 }}
{{- end }}
