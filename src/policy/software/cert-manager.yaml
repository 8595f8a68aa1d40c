name: cert-manager
source: cert-manager/cert-manager 1.19.6, pkg/apis/certmanager/v1/types_certificate.go
rules:
  # Its controllers pass an issuance from one to the next through these.
  - name: cert-manager-issuance
    match: {resources: [certificates.cert-manager.io]}
    ignoreFields: ["status.conditions[type=Issuing]", status.nextPrivateKeySecretName]
