{{- if ne (toString .Values.enabled) "false" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard") | nindent 2 }}
spec:
  selector:
    {{- include "churnguard.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: {{ int (.Values.webhook.port | default 8443) }}, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: {{ int .Values.metricsPort }}, protocol: TCP}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if $.Values.hostNetwork }}
{{- fail "networkPolicy.enabled has no effect on pods with hostNetwork. Guard the port with clientCA or the nodes' firewall." }}
{{- end }}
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
    - ports: [{port: {{ int $.Values.metricsPort }}, protocol: TCP}]
    - ports: [{port: {{ int ($.Values.webhook.port | default 8443) }}, protocol: TCP}]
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
{{- end }}
