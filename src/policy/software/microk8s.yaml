name: MicroK8s
source: canonical/microk8s, August 2026; its controllers run inside one binary
writers:
  - {role: library, managers: [kubelite]}
