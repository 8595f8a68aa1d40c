name: Azure Kubernetes Service
source: the user of the managed control plane in the documentation of AKS, 2026; not run
writers:
  - {role: platform, users: [aksService]}
