name: Google Kubernetes Engine
source: the ConfigMaps that its control plane keeps in kube-system, 2026; not run
rules:
  - name: gke-heartbeats
    match: {resources: [configmaps], names: [cluster-kubestore, gke-common-webhook-heartbeat]}
    budgets: {noop: 120/1m, timestamp: 120/1m, rewrite: 120/1m, flap: 120/1m}
