name: kopf
source: nolar/kopf 1.45.2, run against Kubernetes 1.34.3
whenRefused: kopf tries a refused patch for about a minute, and then drops it until the object's next event.
writers:
  - {role: library, managers: [kopf]}
