apiVersion: v1
kind: Service
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard") | nindent 2 }}
spec:
  selector:
    {{- include "churnguard.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: 8443, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: 8080, protocol: TCP}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "churnguard.selector" . | nindent 6 }}
  endpoints:
    # Otherwise a finding's namespace would be replaced by churnguard's own.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if not (or .apiServerCIDRs .apiServerPeers) }}
{{- fail "networkPolicy.enabled needs networkPolicy.apiServerCIDRs or networkPolicy.apiServerPeers; without them it would shut the API server out." }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "churnguard.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080, protocol: TCP}]
    - ports: [{port: 8443, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "churnguard.selector" $ | nindent 14 }}
        {{- range .apiServerCIDRs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
        {{- range .apiServerPeers }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
