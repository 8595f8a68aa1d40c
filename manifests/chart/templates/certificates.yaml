{{- if ne (toString .Values.enabled) "false" }}
{{- if eq .Values.certificates.source "self" }}
# churnguard fills this in. With no data here, no upgrade or sync resets it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard-tls") | nindent 2 }}
type: Opaque
{{- else if eq .Values.certificates.source "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard") | nindent 2 }}
spec:
  secretName: churnguard-tls
  dnsNames: [churnguard.{{ .Release.Namespace }}.svc]
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "name" "churnguard-ca") | toJson }}
{{- if not .Values.certificates.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: churnguard-ca
  secretName: churnguard-ca
  duration: 87600h0m0s
  issuerRef: {name: churnguard-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard-ca") | nindent 2 }}
spec:
  ca: {secretName: churnguard-ca}
{{- end }}
{{- end }}
{{- with .Values.clientCA }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard-client-ca") | nindent 2 }}
data:
  ca.crt: {{ quote . }}
{{- end }}
{{- end }}
