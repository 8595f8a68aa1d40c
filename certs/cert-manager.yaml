# An issuer of your own for the chart's certManager source, here backed by a CA that you keep in a Secret:
#   --set certificates.source=certManager --set certificates.issuerRef.name=company-ca
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: company-ca
  namespace: churnguard
spec:
  ca:
    secretName: company-ca
