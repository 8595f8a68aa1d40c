name: OpenShift
source: OpenShift 4, which reserves the namespaces that start with openshift- for the platform; not run
writers:
  - {role: platform, users: ["system:serviceaccount:openshift-*"]}
