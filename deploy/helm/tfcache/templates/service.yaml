{{- $scheme := ternary "http" "https" (empty .Values.tlsSecret) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tfcache.name" . }}
  labels: {{- include "tfcache.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tfcache.selector" . | nindent 4 }}
  ports:
    - name: {{ $scheme }}
      appProtocol: {{ $scheme }}
      port: {{ ternary 80 443 (empty .Values.tlsSecret) }}
      targetPort: {{ $scheme }}
