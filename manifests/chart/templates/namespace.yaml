{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  {{- include "churnguard.metadata" (list $ (.Release.Namespace | quote) "cluster") | nindent 2 }}
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
{{- end }}
