name: Amazon EKS
source: the users of the managed control plane in the documentation of Amazon EKS, 2026; not run
writers:
  - {role: platform, users: ["eks:*"]}
