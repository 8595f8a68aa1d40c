name: k3s
source: k3s-io/k3s, August 2026; its controllers run inside one binary
writers:
  - {role: platform, users: [k3s-cloud-controller-manager]}
  - {role: library, managers: [k3s]}
