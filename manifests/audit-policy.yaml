# An audit policy that gives `churnguard replay` all that it needs, for test clusters.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources:
      - {group: coordination.k8s.io}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
      - {group: "", resources: [serviceaccounts/token]}
  # Bodies would put Secrets into the log in the clear.
  - level: Metadata
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - {group: "", resources: [secrets]}
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
