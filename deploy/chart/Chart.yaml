apiVersion: v2
name: scheduler-extender
description: A second, stock kube-scheduler with the extender as its sidecar
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.29.0-0"  # the -0 lets a suffix such as -eks-1a2b3c pass
